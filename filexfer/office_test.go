package filexfer_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	docxType = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
	xlsxType = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
	pptxType = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
	zipType  = "application/zip"

	contentTypes = "[Content_Types].xml"
)

// zipOf returns a zip of empty entries.
func zipOf(t *testing.T, comment string, names ...string) string {
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	for _, name := range names {
		_, err := w.CreateRaw(&zip.FileHeader{Name: name})
		require.NoError(t, err)
	}
	require.NoError(t, w.SetComment(comment))
	require.NoError(t, w.Close())
	return archive.String()
}

// docxEntries returns the names of a docx, whose directory then has just under size bytes.
func docxEntries(size int) []string {
	const entrySize, nameSize = 100, 54
	names := []string{contentTypes, "word/document.xml"}
	for i := range size/entrySize - len(names) {
		names = append(names, fmt.Sprintf("word/media/%0*d", nameSize-len("word/media/"), i))
	}
	return names
}

func Test002c_OfficeFilesAreJudgedByTheirZipDirectory(t *testing.T) {
	const macros = "application/vnd.ms-%s.macroenabled.12"
	pictures := docxEntries(20_000)[2:] // They fill the start of the file.
	c := admitting(t, docxType, xlsxType, pptxType)
	for _, tt := range []struct {
		name  string
		parts []string
		want  string
	}{
		{"docx", []string{contentTypes, "word/document.xml"}, docxType},
		{"xlsx", []string{contentTypes, "xl/workbook.xml"}, xlsxType},
		{"pptx", []string{contentTypes, "ppt/presentation.xml"}, pptxType},
		{"its parts last", slices.Concat(pictures, []string{"xl/workbook.xml", contentTypes}), xlsxType},
		{"from Word Online", []string{contentTypes, "word/document2.xml"}, docxType},
		{"with backslashes and capitals", []string{contentTypes, `XL\Workbook.xml`}, xlsxType},
		{"with a sheet inside", []string{contentTypes, "word/document.xml", "word/embeddings/xl/workbook.xml"}, docxType},
		{"docm", slices.Concat([]string{contentTypes, "word/document.xml"}, pictures, []string{"word/vbaProject.bin"}), fmt.Sprintf(macros, "word.document")},
		{"xlsm", []string{"xl/vbaProject.bin", contentTypes, "xl/workbook.xml"}, fmt.Sprintf(macros, "excel.sheet")},
		{"with macro sheets", []string{contentTypes, "xl/macrosheets/sheet1.xml", "xl/workbook.xml"}, fmt.Sprintf(macros, "excel.sheet")},
		{"pptm", []string{contentTypes, "ppt/presentation.xml", "ppt/vbaProject.bin"}, fmt.Sprintf(macros, "powerpoint.presentation")},
		{"xlsb", []string{contentTypes, "xl/workbook.bin"}, zipType},
		{"no content types", []string{"word/document.xml"}, zipType},
		{"no content types, and macros", []string{"word/document.xml", "word/vbaProject.bin"}, zipType},
		{"no document", []string{contentTypes, "word/styles.xml", "word/vbaProject.bin"}, zipType},
		{"a plain zip", []string{"notes.txt"}, zipType},
		{"a Java program", []string{"META-INF/MANIFEST.MF"}, "application/java-archive"},
	} {
		c.run(tt.name, func(t *testing.T, c client) {
			if a := c.offer(zipOf(t, "", tt.parts...)); strings.Contains(tt.want, "officedocument") {
				a.admittedAs(tt.want)
			} else {
				a.foundToBe(tt.want)
			}
		})
	}
	whole := zipOf(t, "", contentTypes, "word/document.xml")
	c.offer(whole[:len(whole)-10]).foundToBe("application/octet-stream")
}

func TestAZipDirectoryIsLimited(t *testing.T) {
	const limit = 2 << 20
	c := admitting(t, docxType)
	c.offer(zipOf(t, strings.Repeat("The longest comment. ", 3120), docxEntries(limit)...)).admittedAs(docxType)

	over := zipOf(t, "", docxEntries(limit+100<<10)...)
	id := c.create(len(over))
	c.patch(id, 0, over).refuses(422, "content_rejected", "zip directory", "2 MiB")
	c.stands(id, "aborted", "rejected")

	// To be a plain zip, it needs no look at its directory.
	admitting(t, docxType, zipType).offer(over).admittedAs(zipType)
}

// archive/zip believes any count of entries that the file's size could hold.
func TestAZipThatOverstatesItsEntriesIsRefusedInBoundedMemory(t *testing.T) {
	const size, entries = 16 << 20, 500_000
	var file bytes.Buffer
	file.WriteString("PK\x03\x04" + strings.Repeat("\x00", size-4))
	write := func(signature string, fields ...uint64) {
		file.WriteString(signature)
		require.NoError(t, binary.Write(&file, binary.LittleEndian, fields))
	}
	write("PK\x06\x06\x2c"+strings.Repeat("\x00", 19), entries, entries, 0, size) // The zip64 end record,
	write("PK\x06\x07\x00\x00\x00\x00", size)                                     // where that is,
	write("\x01\x00\x00\x00PK\x05\x06\x00\x00\x00\x00" + strings.Repeat("\xff", 12) + "\x00\x00")

	c, content := admitting(t, docxType), file.String()
	id := c.create(len(content))
	c.patch(id, 0, content[:size]).is(204)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c.patch(id, size, content[size:]).refuses(422, "content_rejected", "zip directory")
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(entries*8), "less than a pointer for each entry")
}
