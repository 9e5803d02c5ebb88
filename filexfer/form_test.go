package filexfer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	boundary = "----WebKitFormBoundary7MA4YWxkTrZu0gW"
	formType = "multipart/form-data; boundary=" + boundary
)

func part(header, content string) string {
	return fmt.Sprintf("--%s\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n", boundary, header, content)
}

func field(name, value string) string { return part(`name="`+name+`"`, value) }

func file(name, content string) string {
	return part(`name="upload"; filename="`+name+`"`+"\r\nContent-Type: application/octet-stream", content)
}

func (c client) submit(parts ...string) answer {
	c.t.Helper()
	return c.do("POST", "/objects", strings.Join(parts, "")+"--"+boundary+"--\r\n", "Content-Type", formType)
}

func TestABrowsersFormIsTaken(t *testing.T) {
	c := onLoopback(t).in("documents")
	for name, tt := range map[string]struct {
		parts    []string
		filename string
	}{
		"a file alone":          {[]string{file("a.pdf", pdf)}, "a.pdf"},
		"fields around it":      {[]string{field("_charset_", "UTF-8"), field("note", strings.Repeat("x", 100_000)), file("a.pdf", pdf), field("go", "")}, "a.pdf"},
		"metadata before":       {[]string{field("filename", "b.pdf"), field("sha256", digest(pdf)), file("blob", pdf)}, "b.pdf"},
		"metadata after":        {[]string{file("blob", pdf), field("filename", "b.pdf"), field("sha256", digest(pdf))}, "b.pdf"},
		"escaped quotes":        {[]string{file("보고서 %22최종%22 100%25.pdf", pdf)}, `보고서 "최종" 100%25.pdf`},
		"quoted quotes":         {[]string{file(`\"a\".pdf`, pdf)}, `"a".pdf`},
		"a Windows path":        {[]string{file(`C:\new\a.pdf`, pdf)}, `C:\new\a.pdf`},
		"inputs left unchosen":  {[]string{file("", ""), file("a.pdf", pdf), file("", "")}, "a.pdf"},
		"the binary encoding":   {[]string{part("name=\"f\"; filename=\"a\"\r\nContent-Transfer-Encoding: binary", pdf)}, "a"},
		"as many parts as fits": {append(slices.Repeat([]string{field("x", "")}, 99), file("a.pdf", pdf)), "a.pdf"},
	} {
		c.run(name, func(t *testing.T, c client) {
			a := c.submit(tt.parts...).is(201)
			assert.Equal(t, objectView{a.id(), digest(pdf), len(pdf), "application/pdf", &tt.filename}, parse[objectView](a))
			c.serves(a.id(), pdf)
		})
	}
}

func TestAFormsLastLineNeedsNoEnd(t *testing.T) {
	c := onLoopback(t)
	c.serves(c.do("POST", "/objects", file("a", "x\r\n")+"--"+boundary+"--", "Content-Type", formType).is(201).id(), "x\r\n")
}

func TestABadFormIsRefusedAndLeavesNothing(t *testing.T) {
	c := onLoopback(t)
	for name, tt := range map[string]struct {
		answer answer
		status int
		cause  string
	}{
		"no file":         {c.submit(field("a", "b")), 400, "no file"},
		"none chosen":     {c.submit(file("", "")), 400, "no file"},
		"two files":       {c.submit(file("a", "1"), file("b", "2")), 400, "more than one file"},
		"two names":       {c.submit(field("filename", "a"), file("a", "1"), field("filename", "b")), 400, "two values for filename"},
		"a long name":     {c.submit(file(strings.Repeat("a", 1025), "1")), 400, "1024"},
		"too many parts":  {c.submit(append([]string{file("a", "1")}, slices.Repeat([]string{field("x", "")}, 100)...)...), 400, "100 parts"},
		"an encoded file": {c.submit(part("name=\"file\"\r\nContent-Transfer-Encoding: base64", "YQ==")), 415, "Content-Transfer-Encoding"},
		"no last line":    {c.do("POST", "/objects", file("a", "1"), "Content-Type", formType), 400, "not whole"},
		"half a part":     {c.do("POST", "/objects", file("a", "1")+"--"+boundary+"\r\n", "Content-Type", formType), 400, "not whole"},
		"no boundary":     {c.do("POST", "/objects", file("a", "1"), "Content-Type", "multipart/form-data"), 400, "boundary"},
		"two boundaries":  {c.do("POST", "/objects", file("a", "1"), "Content-Type", formType+"; boundary=b"), 400, "boundary"},
		"no body":         {c.do("POST", "/objects", "", "Content-Type", formType), 400, "not whole"},
	} {
		assert.Equal(t, tt.status, tt.answer.Status, name)
		assert.Contains(t, tt.answer.Problem.Message, tt.cause, name)
	}
	assert.Empty(t, c.blobs())
}

func TestARawBodyTakesItsNameFromAnyOfThreePlaces(t *testing.T) {
	c := onLoopback(t)
	for _, a := range []answer{
		c.do("POST", "/objects?filename=%C3%A9+a;b", "a=b", "Content-Type", "application/x-www-form-urlencoded"),
		c.do("POST", "/objects", "a=b", "Content-Disposition", `attachment; filename="e"; filename*=UTF-8''%C3%A9%20a%3Bb`),
		c.do("POST", "/objects", "a=b", "Upload-Metadata", meta("filename", "é a;b")),
	} {
		assert.Equal(t, new("é a;b"), parse[objectView](a.is(201)).Filename)
		c.serves(a.id(), "a=b")
	}
	c.do("POST", "/objects?filename=a&filename=b", "x").refuses(400, "bad_metadata", "two values")
	c.do("POST", "/objects", "x", "Content-Disposition", "a b").refuses(400, "bad_metadata", "Content-Disposition")
	c.do("POST", "/objects", "x", "Content-Encoding", "gzip").refuses(415, "bad_content_type", "Content-Encoding")
}
