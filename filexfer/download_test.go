package filexfer_test

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func Test004d_TypeAndLengthAreVerifiedAndTheDispositionIsTheClasss(t *testing.T) {
	c := onLoopback(t)
	for class, kind := range map[string]string{"documents": "attachment", "images": "attachment", "previews": "inline"} {
		c := c.in(class)
		id := c.do("POST", "/objects?filename=a.html", png, "Content-Type", "text/html", "Content-Disposition", "inline").is(201).id()
		for _, target := range []string{"/objects/" + id, c.link(id, "").URL} {
			for _, method := range []string{"GET", "HEAD"} {
				c.do(method, target+"?inline=1&download=1", "").is(200).has("Content-Type", "image/png", "Content-Length", "33",
					"Content-Disposition", kind+`; filename="a.html"; filename*=UTF-8''a.html`, "Content-Security-Policy", "default-src 'none'; sandbox")
			}
		}
	}
	c.serves(c.do("POST", "/objects", "x").id(), "x").has("Content-Disposition", "attachment")
}

func Test004d_AFilenameIsSafelyEncoded(t *testing.T) {
	c := onLoopback(t)
	for name, parameters := range map[string]string{
		`보고서 "최종".pdf`:             `; filename="___ ____.pdf"; filename*=UTF-8''%EB%B3%B4%EA%B3%A0%EC%84%9C%20%22%EC%B5%9C%EC%A2%85%22.pdf`,
		`a"; filename="b.exe`:      `; filename="a__ filename=_b.exe"; filename*=UTF-8''a%22%3B%20filename%3D%22b.exe`,
		"a\r\nSet-Cookie: b":       `; filename="a__Set-Cookie: b"; filename*=UTF-8''a__Set-Cookie%3A%20b`,
		"../../etc/passwd":         `; filename="passwd"; filename*=UTF-8''passwd`,
		`C:\a\b.txt`:               `; filename="b.txt"; filename*=UTF-8''b.txt`,
		"a\u202Efdp.exe":           `; filename="a_fdp.exe"; filename*=UTF-8''a_fdp.exe`,
		"%2e%2e%2fa":               `; filename="_2e_2e_2fa"; filename*=UTF-8''%252e%252e%252fa`,
		"caf\xe9":                  `; filename="caf_"; filename*=UTF-8''caf%EF%BF%BD`,
		"Smith, J's (1)+#2.pdf":    `; filename="Smith, J's (1)+#2.pdf"; filename*=UTF-8''Smith%2C%20J%27s%20%281%29%2B%232.pdf`,
		"cafe\u0301 😀.png":         `; filename="cafe_ _.png"; filename*=UTF-8''cafe%CC%81%20%F0%9F%98%80.png`,
		"9.41\u202FAM.png":         `; filename="9.41_AM.png"; filename*=UTF-8''9.41%E2%80%AFAM.png`,
		"..":                       "",
		"a folder's name, ending/": "",
	} {
		id := c.do("POST", "/objects?filename="+url.QueryEscape(name), "x").is(201).id()
		c.serves(id, "x").has("Content-Disposition", "attachment"+parameters, "Set-Cookie", "")
	}
}

func Test004e_RangesAndConditionsNameTheOneVersion(t *testing.T) {
	c := onLoopback(t).in("images")
	const content = png + "0123456789"
	id, etag := c.store(png, "012", "3", "456789"), `"`+digest(content)+`"`
	for _, target := range []string{"/objects/" + id, "/public/" + id, c.link(id, "").URL} {
		for _, tt := range []struct {
			header             []string
			status             int
			contentRange, body string
		}{
			{nil, 200, "", content},
			{[]string{"Range", "bytes=0-1"}, 206, "bytes 0-1/43", png[:2]},
			{[]string{"Range", "bytes=34-38"}, 206, "bytes 34-38/43", "12345"},
			{[]string{"Range", "bytes=42-"}, 206, "bytes 42-42/43", "9"},
			{[]string{"Range", "Bytes=-2"}, 206, "bytes 41-42/43", "89"},
			{[]string{"Range", "bytes=41-99999999999999999999"}, 206, "bytes 41-42/43", "89"},
			{[]string{"Range", "bytes=-99"}, 206, "bytes 0-42/43", content},
			{[]string{"Range", "bytes=50-, -0, 42-"}, 206, "bytes 42-42/43", "9"},
			{[]string{"Range", "bytes=43-"}, 416, "bytes */43", ""},
			{[]string{"Range", "bytes=-0"}, 416, "bytes */43", ""},
			{[]string{"Range", "bytes=5-2"}, 416, "bytes */43", ""},
			{[]string{"Range", "bytes=a-b"}, 416, "bytes */43", ""},
			{[]string{"Range", "pages=1-2"}, 200, "", content},
			{[]string{"Range", "bytes=0-,0-"}, 200, "", content},
			{[]string{"Range", "bytes=0-1", "If-Range", etag}, 206, "bytes 0-1/43", png[:2]},
			{[]string{"Range", "bytes=0-1", "If-Range", `"other"`}, 200, "", content},
			{[]string{"Range", "bytes=0-1", "If-Range", "W/" + etag}, 200, "", content},
			{[]string{"Range", "bytes=0-1", "If-Range", "Sat, 01 Jan 2000 00:00:00 GMT"}, 200, "", content},
			{[]string{"Range", "bytes=0-0" + strings.Repeat(",0-0", 32), "If-Range", `"other"`}, 200, "", content},
			{[]string{"If-Match", `"other", ` + etag}, 200, "", content},
			{[]string{"If-Match", `"other"`, "If-Match", etag}, 200, "", content},
			{[]string{"If-Match", `"other"`, "Range", "bytes=0-1"}, 412, "", ""},
			{[]string{"If-Match", "W/" + etag}, 412, "", ""},
			{[]string{"If-None-Match", etag}, 304, "", ""},
			{[]string{"If-None-Match", `"other"`}, 200, "", content},
		} {
			c.run(fmt.Sprint(tt.header), func(t *testing.T, c client) {
				a := c.get(target, tt.header...).is(tt.status).has("Content-Range", tt.contentRange)
				if tt.status < 400 {
					assert.Equal(t, tt.body, a.has("Etag", etag).Body)
				} else {
					assert.Equal(t, map[int]string{412: "precondition_failed", 416: "bad_range"}[tt.status], a.Problem.Code)
				}
			})
		}
	}
}

func Test004e_AnEmptyObjectIsSentWholeForAnyRange(t *testing.T) {
	c := onLoopback(t)
	id := c.store()
	for _, ranges := range []string{"bytes=0-", "bytes=0-1", "bytes=-5"} {
		c.get("/objects/"+id, "Range", ranges).is(200).has("Content-Range", "", "Content-Length", "0")
	}
}

func Test004e_UpTo32RangesComeAsMultipart(t *testing.T) {
	c := onLoopback(t)
	id := c.store(pdf[:10], pdf[10:])
	var ranges []string
	for i := 32; i >= 0; i-- {
		ranges = append(ranges, fmt.Sprintf("%d-%d", i, i))
	}
	c.get("/objects/"+id, "Range", "bytes="+strings.Join(ranges, ",")).refuses(416, "bad_range", "32 ranges")

	a := c.get("/objects/"+id, "Range", "bytes="+strings.Join(ranges[1:], ",")).is(206)
	_, parameters, err := mime.ParseMediaType(a.Header.Get("Content-Type"))
	require.NoError(t, err)
	parts := multipart.NewReader(strings.NewReader(a.Body), parameters["boundary"])
	for i := 31; i >= 0; i-- {
		part, err := parts.NextPart()
		require.NoError(t, err)
		body, err := io.ReadAll(part)
		require.NoError(t, err)
		assert.Equal(t, []string{fmt.Sprintf("bytes %d-%d/35", i, i), pdf[i : i+1]}, []string{part.Header.Get("Content-Range"), string(body)})
	}
}

func TestADownloadThatFailsNeverLooksWhole(t *testing.T) {
	c := onLoopback(t)
	id := c.store("abc", "defg")
	for _, ranges := range []string{"", "bytes=1-4"} {
		c.failOnce("open blob")
		c.get("/objects/"+id, "Range", ranges).refuses(503, "store_unavailable").has("Content-Range", "", "Content-Disposition", "", "Etag", "")
	}
	for _, key := range c.blobs() {
		if content, _ := os.ReadFile(filepath.Join(c.dir, key)); string(content) == "defg" {
			require.NoError(t, os.Truncate(filepath.Join(c.dir, key), 1))
		}
	}
	for _, ranges := range []string{"", "bytes=1-5", "bytes=0-1,5-6"} {
		resp, err := c.client.Do(c.request("GET", "/objects/"+id, "", "Range", ranges))
		require.NoError(t, err)
		_, err = io.ReadAll(resp.Body)
		require.Error(t, err, ranges)
		resp.Body.Close()
	}
}
