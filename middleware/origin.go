package middleware

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
)

// parseOrigins returns the origins as a browser would send them. Blank entries
// are skipped.
func parseOrigins(typed []string, exact bool) ([]string, error) {
	var origins []string
	var faults []error
	for _, text := range typed {
		if strings.TrimSpace(text) == "" {
			continue
		}
		origin, err := parseOrigin(text, exact)
		if err != nil {
			faults = append(faults, fmt.Errorf("origin %q %w", text, err))
		}
		origins = append(origins, origin)
	}
	return origins, errors.Join(faults...)
}

func parseOrigin(text string, exact bool) (string, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "*" || text == "null" || strings.Contains(text, "*") {
		if exact {
			return "", errors.New("is not allowed here: list each origin exactly")
		}
		if text == "*" || text == "null" {
			return text, nil
		}
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme == "" || u.Hostname() == "":
		return "", errors.New("must look like https://app.example.com")
	case u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("must have only a scheme, a host and a port")
	case strings.Contains(strings.TrimPrefix(u.Host, "*."), "*"):
		// https://*example.com would match https://badexample.com.
		return "", errors.New("may have * only as its first label, as in https://*.example.com")
	case strings.ContainsFunc(u.Host, func(c rune) bool { return c > unicode.MaxASCII }):
		return "", errors.New("must have its host in the xn-- form that browsers send")
	case u.Hostname() == "*." || strings.ContainsAny(u.Host, `,;'"`):
		return "", errors.New("must name one host")
	}
	host := u.Host
	if port := u.Port(); port == "" || u.Scheme == "http" && port == "80" || u.Scheme == "https" && port == "443" {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return u.Scheme + "://" + host, nil
}
