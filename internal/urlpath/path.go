// Package urlpath reads a request's path and query without changing how the
// client spelled them.
package urlpath

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/biplane/biplane/internal/httptext"
)

// Escaped returns u's path with every escape as the client wrote it.
// [url.URL.EscapedPath] alone will not do: given one byte that should have been
// escaped, such as the "|" that browsers send, it starts again from the decoded
// path, where %2F has become a slash.
func Escaped(u *url.URL) string {
	if u.RawPath != "" {
		if decoded, err := url.PathUnescape(u.RawPath); err == nil && decoded == u.Path {
			return Escape(u.RawPath, func(c byte) bool {
				return !httptext.IsAlphanumeric(rune(c)) && strings.IndexByte("-._~!$&'()*+,;=:@[]/%", c) < 0
			})
		}
	}
	return u.EscapedPath()
}

// Escape percent-encodes the bytes of s that must reports.
func Escape(s string, must func(byte) bool) string {
	var b strings.Builder
	copied := 0
	for i := range len(s) {
		if must(s[i]) {
			fmt.Fprintf(&b, "%s%%%02X", s[copied:i], s[i])
			copied = i + 1
		}
	}
	if copied == 0 {
		return s
	}
	return b.String() + s[copied:]
}

// Fault says what is wrong with a decoded path, or returns "" if nothing is.
// Backslashes separate segments here, ";" ends one and spaces around it do not
// count, because some servers read them so.
func Fault(path string) string {
	if !strings.HasPrefix(path, "/") {
		return "The path must start with a slash."
	}
	if strings.IndexByte(path, 0) >= 0 {
		return "The path must not contain a NUL byte."
	}
	for segment := range strings.FieldsFuncSeq(path, isSeparator) {
		if name := nameOf(segment); name == "." || name == ".." {
			return "The path must not contain a dot segment."
		}
	}
	return ""
}

// Loosest returns a decoded path as the most forgiving server would read it: in
// lower case, with backslashes as slashes, and without empty segments, ";"
// parameters or spaces around a segment.
func Loosest(path string) string {
	path = strings.Map(foldCase, path)
	if !strings.Contains(path, "//") && !strings.ContainsAny(path, `\;`) && !strings.ContainsFunc(path, unicode.IsSpace) {
		return path
	}
	var b strings.Builder
	for segment := range strings.FieldsFuncSeq(path, isSeparator) {
		if name := nameOf(segment); name != "" {
			b.WriteString("/" + name)
		}
	}
	if b.Len() == 0 || isSeparator(rune(path[len(path)-1])) {
		b.WriteByte('/')
	}
	return b.String()
}

// foldCase goes through upper case, as servers do to which "ſ" is an "s".
func foldCase(c rune) rune { return unicode.ToLower(unicode.ToUpper(c)) }

func nameOf(segment string) string {
	name, _, _ := strings.Cut(segment, ";")
	return strings.TrimSpace(name)
}

func isSeparator(c rune) bool { return c == '/' || c == '\\' }
