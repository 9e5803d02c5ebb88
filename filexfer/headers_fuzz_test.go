package filexfer

import (
	"encoding/base64"
	"mime"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzMetadata(f *testing.F) {
	for _, seed := range []string{"", "filename YQ==,flag", "filename /w, filetype", "sha256 YQ==", "a YQ==,a YQ==", ",, ,", "fileName YQ,filename Yg"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		m, err := parseMetadata(http.Header{"Upload-Metadata": {header}})
		if err != nil {
			require.Equal(t, http.StatusBadRequest, statusOf(err))
			return
		}
		require.Equal(t, header, m.Header)
		require.True(t, utf8.ValidString(m.Filename) && len(m.Filename) <= maxLabel)
		require.Regexp(t, `^([0-9a-f]{64})?$`, m.SHA256)
	})
}

func FuzzChecksum(f *testing.F) {
	for _, seed := range []string{"", "sha1 Kq5sNclPz7QV2+lfQIuc6R7oRu0=", "SHA256 " + strings.Repeat("A", 43), "sha256 =", "md5 AA=="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		c, err := bodyChunk(&http.Request{Header: http.Header{"Upload-Checksum": {header}}})
		if err != nil {
			require.Equal(t, http.StatusBadRequest, statusOf(err))
			return
		}
		require.NotNil(t, c.checksum, "a checksum is never ignored")
		require.Len(t, c.digest, c.checksum.Size())
	})
}

func FuzzDisposition(f *testing.F) {
	for _, seed := range []string{`보고서 "최종".pdf`, "a\r\nb", `..\..\a`, "a/..", "\xff", `"; x="`, "\u202Ea", " . "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		m, _ := parseMetadata(http.Header{"Upload-Metadata": {"filename " + base64.StdEncoding.EncodeToString([]byte(name))}})
		header := disposition(false, m.Filename)
		require.Regexp(t, `^attachment(; filename="[ !#$&-.0-:<-\[\]-~]+"; filename\*=UTF-8''[\w%.~-]+)?$`, header)
		_, parameters, err := mime.ParseMediaType(header)
		require.NoError(t, err)
		require.NotRegexp(t, `[/\\\p{Cc}]|^\.+$`, parameters["filename"])
	})
}
