package filexfer

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/gabriel-vasile/mimetype"
)

// headSize is as much as mimetype looks at.
const headSize = 4096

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

// detect returns the types that the content may rightly be served as, best first.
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
	case found.Is("image/apng"), found.Is("video/x-m4v"):
		return []string{name, nameOf(found.Parent())}, nil // Each is a valid file of its parent's type.
	case found.Is("application/pdf") && !isPDF(head), strings.HasPrefix(name, "text/"):
		return []string{opaqueType}, nil
	default:
		return []string{name}, nil
	}
}

// isPDF is stricter than mimetype, which finds the mark anywhere in the first
// kilobyte: also in a page or a program that merely holds it.
func isPDF(head []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(head, "\uFEFF\x00 \t\r\n"), []byte("%PDF-"))
}

// asText returns content that is text in an encoding that mimetype can look into.
func asText(head []byte) ([]byte, bool) {
	var order binary.ByteOrder
	if bytes.HasPrefix(head, []byte{0xff, 0xfe}) {
		order = binary.LittleEndian
	} else if bytes.HasPrefix(head, []byte{0xfe, 0xff}) {
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(head)/2)
		_, _ = binary.Decode(head, order, units) // The slice fits.
		head = []byte(string(utf16.Decode(units)))
	}
	// Spreadsheets put a vertical tab in cells, DOS ends a file with 0x1A, and logs
	// hold escapes. None of the other control characters comes up in text.
	isBinary := func(c byte) bool { return c < '\a' || c > '\r' && c < 0x1a }
	return bytes.TrimPrefix(head, []byte("\uFEFF")), !slices.ContainsFunc(head, isBinary)
}

// textTypes keeps markup and scripts from passing as plain text. All other text
// is plain, even if it starts as some format does ("MZ,Mozambique"). It is CSV too,
// since nothing tells one column from a list.
func textTypes(text []byte) []string {
	if isPDF(text) {
		return []string{"application/pdf"}
	}
	// Take out what would stop mimetype from looking at the text as text.
	plain := bytes.ReplaceAll(text, []byte("%PDF-"), nil)
	plain = bytes.Map(func(c rune) rune {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' {
			return ' '
		}
		return c
	}, plain)
	found := mimetype.Detect(plain)
	if bytes.HasPrefix(text, []byte("#!")) {
		if found.Is("text/plain") {
			return []string{"text/x-shellscript"}
		}
		return []string{nameOf(found)}
	}
	if !descends(found, "text/plain") {
		found = mimetype.Detect(append([]byte("\n"), plain...))
	}
	if descends(found, "text/html", "text/xml", "image/svg+xml", "text/x-php") {
		return []string{nameOf(found)}
	}
	types := []string{"text/plain", "text/csv"}
	if found.Is("text/csv") || found.Is("text/tab-separated-values") ||
		mimetype.Detect(bytes.ReplaceAll(bytes.ReplaceAll(plain, []byte(","), nil), []byte(";"), []byte(","))).Is("text/csv") {
		slices.Reverse(types)
	}
	if descends(found, "text/plain") && !slices.Contains(types, nameOf(found)) {
		types = slices.Insert(types, 0, nameOf(found))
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
