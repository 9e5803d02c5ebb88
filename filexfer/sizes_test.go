package filexfer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var named = []string{"filename", "a"}

func Test001b_AFileHasFromNoBytesToTheCap(t *testing.T) {
	for _, size := range []int{0, 1, maxSize} {
		content := strings.Repeat("x", size)
		onLoopback(t).byEachRoute(content, nil, func(t *testing.T, c client, last answer) {
			id := last.is(201, 204).id()
			c.serves(id, content)
			assert.Contains(t, c.list(), objectView{ID: id, Size: size, SHA256: digest(content), MediaType: "application/octet-stream"})
		})
	}
}

func Test001b_OneByteOverTheCapIsRefused(t *testing.T) {
	onLoopback(t).byEachRoute(strings.Repeat("x", maxSize+1), nil, func(t *testing.T, c client, last answer) {
		last.refuses(413, "file_too_large", "1048576")
		assert.Empty(t, c.blobs())
	})
}

func Test001b_AnEmptyFileIsRefusedUnlessTheClassAllowsIt(t *testing.T) {
	onLoopback(t).in("documents").byEachRoute("", named, func(t *testing.T, c client, last answer) {
		last.refuses(422, "empty_file", "empty")
		assert.Empty(t, c.list())
	})
}

func Test001b_AbsentIsNullAndEmptyIsRefused(t *testing.T) {
	c := onLoopback(t)
	assert.Contains(t, c.do("POST", "/objects", "x").is(201).Body, `"filename":null`)
	assert.Contains(t, c.get("/uploads/"+c.create(-1)).Body, `"size":null`)
	for _, name := range []string{"filename", "sha256"} {
		c.byEachRoute("x", []string{name, ""}, func(_ *testing.T, _ client, last answer) {
			last.refuses(400, "bad_metadata", name, "empty")
		})
		c.do("POST", "/objects?"+name+"=", "x").refuses(400, "bad_metadata", name, "empty")
	}
	c.do("POST", "/objects", "x", "Content-Disposition", `attachment; filename=""`).refuses(400, "bad_metadata", "filename", "empty")
	c.submit(file("", "x")).refuses(400, "bad_metadata", "filename", "empty")
	c.in("documents").byEachRoute(pdf, nil, func(_ *testing.T, _ client, last answer) {
		last.refuses(400, "bad_metadata", "needs a filename")
	})
	assert.Len(t, c.blobs(), 1)
}

func Test001b_TheSHA256CoversTheWholeFile(t *testing.T) {
	c := onLoopback(t)
	c.byEachRoute("abcdef", []string{"sha256", digest("def")}, func(t *testing.T, c client, last answer) {
		last.refuses(422, "sha256_mismatch", digest("abcdef"), digest("def"))
		assert.Empty(t, c.blobs())
	})
	id := c.create(6, "sha256", strings.ToUpper(digest("abcdef")))
	c.patch(id, 0, "abc").is(204)
	c.patch(id, 3, "def").is(204)
	c.serves(id, "abcdef")
}

func Test001b_AFilenameIsOnlyALabel(t *testing.T) {
	c := onLoopback(t)
	first, second := c.store("one"), c.store("two")
	c.serves(first, "one")
	c.serves(second, "two")
	c.get("/objects/a").is(404)
}

func Test001d_OneIDNamesTheUploadEveryRetryAndTheObject(t *testing.T) {
	c := onLoopback(t)
	create := func() answer {
		return c.tus("POST", "/uploads", "", "Upload-Length", "6", "Idempotency-Key", "k").is(201)
	}
	id := create().id()
	c.patch(id, 0, "abc").is(204)
	assert.Equal(t, id, create().at(3).id())
	c.patch(id, 3, "def").is(204)
	assert.Equal(t, id, create().at(6).id())
	c.stands(id, "completed", "available")
	c.serves(id, "abcdef")
	assert.Equal(t, id, c.list()[0].ID)

	oneShot := c.do("POST", "/objects", "x").is(201)
	id = parse[objectView](oneShot).ID
	oneShot.has("Location", "/v1/files/blobs/objects/"+id)
	c.stands(id, "completed", "available")
	c.head(id).is(200).at(1)
}
