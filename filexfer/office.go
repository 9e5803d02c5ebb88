package filexfer

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	// maxZipDirectory admits over 20,000 entries with names of ordinary length.
	maxZipDirectory = 2 << 20
	minZipEntry     = 46
	// zipEndSearch is more than archive/zip reads besides the directory, to find its end.
	zipEndSearch = 72 << 10

	officeType = "application/vnd.openxmlformats-officedocument."
)

var errZipDirectory = errors.New("the zip directory is too large")

// zipType tells Office files by the zip's directory. Their first entries, from
// which guess was made, differ with the program that wrote them. With a directory
// over the limit, it returns a refusal, and the type that is known without it.
func zipType(content *io.SectionReader, guess string) (string, error) {
	if strings.HasPrefix(guess, officeType) {
		guess = "application/zip"
	}
	archive, err := zip.NewReader(&directoryReader{content, maxZipDirectory + zipEndSearch}, content.Size())
	if errors.Is(err, errZipDirectory) {
		return guess, problem.New(http.StatusUnprocessableEntity, "content_rejected", "The file's zip directory is over the limit of 2 MiB.")
	}
	if archive == nil {
		return opaqueType, nil // It only starts as a zip does.
	}
	var kind, macroKind string
	var isPackage, hasMacros bool
	for _, file := range archive.File {
		name := strings.ToLower(strings.ReplaceAll(file.Name, `\`, "/"))
		isPackage = isPackage || name == "[content_types].xml"
		hasMacros = hasMacros || path.Base(name) == "vbaproject.bin" || strings.HasPrefix(name, "xl/macrosheets/")
		is := func(start string) bool { return strings.HasPrefix(name, start) && path.Ext(name) == ".xml" }
		switch {
		case is("word/document"): // Word Online writes document2.xml.
			kind, macroKind = "wordprocessingml.document", "application/vnd.ms-word.document.macroenabled.12"
		case is("xl/workbook"):
			kind, macroKind = "spreadsheetml.sheet", "application/vnd.ms-excel.sheet.macroenabled.12"
		case is("ppt/presentation"):
			kind, macroKind = "presentationml.presentation", "application/vnd.ms-powerpoint.presentation.macroenabled.12"
		}
	}
	switch {
	case isPackage && kind != "" && hasMacros:
		return macroKind, nil
	case isPackage && kind != "":
		return officeType + kind, nil
	}
	return guess, nil
}

// directoryReader bounds what archive/zip reads, and so what it holds in memory.
type directoryReader struct {
	io.ReaderAt
	allowance int
}

func (d *directoryReader) ReadAt(p []byte, offset int64) (int, error) {
	if d.allowance -= len(p); d.allowance < 0 {
		return 0, errZipDirectory
	}
	n, err := d.ReaderAt.ReadAt(p, offset)
	// It makes room for as many entries as the zip64 end record claims, before it reads one.
	if n >= 40 && bytes.HasPrefix(p, []byte("PK\x06\x06")) && binary.LittleEndian.Uint64(p[32:]) > maxZipDirectory/minZipEntry {
		return 0, errZipDirectory
	}
	return n, err
}
