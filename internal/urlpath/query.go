package urlpath

import (
	"net/url"
	"strings"
)

// KeyParam is the query parameter that carries an API key.
const KeyParam = "apikey"

// CutParam returns the decoded values of one parameter, and the query without it.
// Every other pair stays byte for byte, also those that [url.ParseQuery] would
// drop: losing a filter could widen a DELETE.
func CutParam(query, name string) (values []string, rest string) {
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); unescape(key) == name {
			values = append(values, unescape(value))
		}
	}
	if values == nil {
		return nil, query
	}
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		if key, _, _ := strings.Cut(pair, "="); unescape(key) != name {
			kept = append(kept, pair)
		}
	}
	return values, strings.Join(kept, "&")
}

func unescape(s string) string {
	if decoded, err := url.QueryUnescape(s); err == nil {
		return decoded
	}
	return s
}
