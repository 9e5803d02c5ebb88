package filexfer

import (
	"bytes"
	"encoding/binary"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/gabriel-vasile/mimetype"
)

const (
	// sampleSize is as much as mimetype looks at. It takes a shorter sample for a whole file.
	sampleSize = 4096
	// headSize gives a full sample of UTF-16 too.
	headSize = 2*sampleSize + 2
)

var (
	// mimetype finds PDF's mark anywhere in the first kilobyte: also in a page or a
	// program that merely holds it.
	pdfStart = regexp.MustCompile(`^[\x{FEFF}\x00\s]*%PDF-`)
	// mimetype knows only some interpreters, and takes a script with commas for CSV.
	scriptStart = regexp.MustCompile(`(?i)^\s*(#![ \t]*[/\w]|@echo off\b)`)
	// mimetype knows only some first tags. Angle brackets alone are not markup: chat logs
	// ("<ann> hello") and tables ("<TICKER>,<DATE>") start with them.
	markupStart = regexp.MustCompile(`(?is)^\s*<([!?%]|(html|script|svg)\b|[a-z][\w:-]*([\s/][^<>]*=|.*</[a-z][\w:-]*>))`)
	// mimetype takes the films of Sony's cameras for sound, and Dolby's for broadcasts.
	filmStart = regexp.MustCompile(`(?s)^\x00...ftyp(M4V|MSNV|dby1)`)
)

// standardType returns the name under which detect reports a type.
func standardType(name string) (standard string, known bool) {
	m := mimetype.Lookup(name)
	if m == nil || m.Parent() == nil {
		return name, false
	}
	return nameOf(m), true
}

func nameOf(m *mimetype.MIME) string {
	name, _, _ := strings.Cut(m.String(), ";")
	return name
}

// detect returns the types that the content may rightly be served as, best first. An
// error says why there may be more.
func detect(content *io.SectionReader) ([]string, error) {
	head := make([]byte, min(content.Size(), headSize))
	if _, err := io.ReadFull(content, head); err != nil {
		return nil, storeProblem(err)
	}
	if text, ok := asText(head); ok {
		return textTypes(text), nil
	}
	found := mimetype.Detect(head)
	switch name := nameOf(found); {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		name, err := zipType(content, name)
		return []string{name}, err
	case pdfStart.Match(head):
		return []string{"application/pdf"}, nil
	case found.Is("application/pdf"), descends(found, "text/plain"): // To mimetype, all that follows a BOM is text.
		return []string{opaqueType}, nil
	case found.Is("image/apng"):
		return []string{name, "image/png"}, nil
	case filmStart.Match(head):
		return []string{name, "video/mp4"}, nil
	default:
		return []string{name}, nil
	}
}

// asText returns a sample of content that is text, without a BOM, and decoded if it
// is UTF-16, into which mimetype cannot look.
func asText(head []byte) (string, bool) {
	text := string(head)
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		units := make([]uint16, len(head)/2)
		_, _ = binary.Decode(head, order, units) // The slice fits.
		if len(units) > 0 && units[0] == '\uFEFF' || len(units) > 1 && max(units[0], units[1]) <= 0xff {
			text = string(utf16.Decode(units))
		}
	}
	text = strings.TrimLeft(text, "\uFEFF")
	text = text[:min(len(text), sampleSize)]
	// Spreadsheets put a vertical tab in cells, DOS ends a file with 0x1A, and logs
	// hold escapes. None of the other control characters comes up in text.
	return text, !strings.ContainsFunc(text, func(c rune) bool { return c < '\a' || c > '\r' && c < 0x1a })
}

// textTypes keeps markup and scripts from passing as plain text. All other text
// is plain, even if it starts as some format does ("MZ,Mozambique"). It is CSV too,
// since nothing tells one column from a list.
func textTypes(text string) []string {
	found := mimetype.Detect([]byte(text))
	types := []string{"text/plain", "text/csv"}
	isSpecial := descends(found, "text/plain") && !slices.Contains(types, nameOf(found))
	isTabbed := found.Is("text/tab-separated-values")
	switch {
	case pdfStart.MatchString(text):
		return []string{"application/pdf"}
	case descends(found, "text/html", "text/xml", "image/svg+xml", "text/x-php"),
		scriptStart.MatchString(text) && isSpecial && !isTabbed:
		return []string{nameOf(found)}
	case scriptStart.MatchString(text):
		return []string{"text/x-shellscript"}
	case markupStart.MatchString(text):
		return []string{"text/html"}
	}
	withCommas := strings.NewReplacer(",", ".", ";", ",").Replace(text)
	if found.Is("text/csv") || isTabbed || mimetype.Detect([]byte(withCommas)).Is("text/csv") {
		slices.Reverse(types)
	}
	if isSpecial {
		return slices.Insert(types, 0, nameOf(found))
	}
	return types
}

func descends(m *mimetype.MIME, ancestors ...string) bool {
	for ; m != nil; m = m.Parent() {
		if slices.ContainsFunc(ancestors, m.Is) {
			return true
		}
	}
	return false
}
