package redislimit

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// No error here quotes the URL: in a malformed one, any part may be the password.

// parseURL returns the URL of the first node, and the address of every node.
func parseURL(text string) (first *url.URL, addrs []string, err error) {
	// Only a comma before a scheme starts another URL, since a password may hold commas.
	text = regexp.MustCompile(`(?i)\s*,\s*(rediss?://)`).ReplaceAllString(strings.TrimSpace(text), "\n$1")
	for part := range strings.SplitSeq(text, "\n") {
		u, hosts, err := parseOne(part)
		if err != nil {
			return nil, nil, err
		}
		first = cmp.Or(first, u)
		if u.Scheme != first.Scheme || u.User != nil && u.User.String() != first.User.String() ||
			u.Path != "" && u.Path != first.Path || u.RawQuery != "" && u.RawQuery != first.RawQuery {
			return nil, nil, errors.New("the URLs must agree with the first in all but host and port")
		}
		addrs = append(addrs, hosts...)
	}
	return first, addrs, nil
}

func parseOne(text string) (*url.URL, []string, error) {
	scheme, rest, found := strings.Cut(text, "://")
	if scheme = strings.ToLower(scheme); !found || scheme != "redis" && scheme != "rediss" {
		return nil, nil, errors.New("the URL must start with redis:// or rediss://")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	u, err := url.Parse(scheme + "://" + rest[:start] + "host" + rest[end:])
	if err != nil || strings.ContainsAny(rest[end:], "@#") {
		return nil, nil, errors.New("the URL is malformed: percent-encode any / ? # % or space in its password")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, errors.New("the URL's query is malformed")
	}
	addrs := append(strings.Split(rest[start:end], ","), query["addr"]...)
	for i := range addrs {
		if addrs[i], err = parseAddr(addrs[i]); err != nil {
			return nil, nil, err
		}
	}
	database := cmp.Or(query.Get("db"), strings.Trim(u.Path, "/"), "0")
	if _, err := strconv.ParseUint(database, 10, 31); err != nil {
		return nil, nil, errors.New("the URL's path must be a database number")
	}
	if u.Path = "/" + database; database == "0" {
		u.Path = ""
	}
	query.Del("addr")
	query.Del("db")
	u.Host, u.RawQuery = addrs[0], query.Encode()
	return u, addrs, nil
}

func parseAddr(text string) (string, error) {
	u, err := url.Parse("//" + strings.TrimSpace(text))
	if err == nil && u.Hostname() != "" && (u.Host[0] == '[' || !strings.Contains(u.Hostname(), ":")) {
		port := cmp.Or(u.Port(), "6379")
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 {
			return net.JoinHostPort(u.Hostname(), port), nil
		}
	}
	return "", errors.New("each node in the URL must be host or host:port")
}
