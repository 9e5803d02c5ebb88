package filexfer_test

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/filexfer"
)

// tus-js-client takes an offset that equals the length for success, whatever came before.
func Test003e_ARejectedFileNeverLooksFinished(t *testing.T) {
	for content, status := range map[string]int{html: 415, unwanted: 422, infected: 422} {
		for class, status := range map[string]int{"documents": status, "scanned": 204} {
			inBubble(t, func(t *testing.T, c client) {
				c = c.in(class)
				id := c.create(len(content))
				if last := c.patch(id, 0, content).is(status); status != 204 {
					last.has("Upload-Offset", "")
				}
				synctest.Wait()
				c.head(id).is(410).has("Upload-Offset", "")
				c.patch(id, 0, content).is(410).has("Upload-Offset", "")
				c.patch(id, len(content), "").is(410)
				c.stands(id, "aborted", "rejected")
				assert.NotEmpty(t, c.view(id).Reason)
			})
		}
	}
}

func Test003e_AFinalisationThatFailsOnceRunsAgainAndDoesNotLookFinishedMeanwhile(t *testing.T) {
	for _, point := range []string{"open blob", "check", "scan", "put record"} {
		for retrier, retry := range map[string]func(c client, id string){
			"HEAD": func(c client, id string) { c.head(id).is(423).has("Upload-Offset", "", "Retry-After", "1") },
			"PATCH": func(c client, id string) {
				c.patch(id, 0, pdf).refuses(423, "finishing").has("Upload-Offset", "")
			},
			"sweeper": func(client, string) { pass(2 * time.Minute) },
		} {
			t.Run(point+", "+retrier, func(t *testing.T) {
				inBubble(t, func(_ *testing.T, c client) {
					c = c.in("documents")
					id := c.create(len(pdf))
					c.on("after commit", func() error { c.failOnce(point); return nil })
					c.patch(id, 0, pdf).is(503).has("Upload-Offset", "")
					c.hides(id)
					retry(c, id)
					synctest.Wait()
					c.serves(id, pdf)
					c.head(id).is(200).at(len(pdf))
				})
			})
		}
	}
}

// tus-js-client starts again from zero after any other failed HEAD.
func Test003e_APassingFaultOnHeadIs423(t *testing.T) {
	for _, point := range []string{"record read", "authorise", "put record"} {
		c := onLoopback(t, authorising(filexfer.OwnersOnly))
		id := c.create(6)
		c.patch(id, 0, "abc").is(204)
		c.failOnce("before commit") // That leaves a writer for the HEAD to fence.
		c.patch(id, 3, "def").is(503)
		mend := c.fail(point)
		c.head(id).is(423).has("Retry-After", "1")
		c.tus("POST", "/uploads/"+id, "", "X-HTTP-Method-Override", "HEAD").refuses(423, "store_unavailable")
		mend()
		c.head(id).is(200).at(3)
	}
}

func TestRefusalStatusChangesOnlyWhatWouldLoseAnUpload(t *testing.T) {
	for _, tt := range []struct {
		route        string
		status, want int
	}{
		{"HEAD /blobs/uploads/a", 429, 423},
		{"HEAD /blobs/uploads/a", 504, 423},
		{"PATCH /blobs/uploads/a", 429, 423},
		{"HEAD /blobs/uploads/a", 401, 401},
		{"PATCH /blobs/uploads/a", 503, 503},
		{"GET /blobs/uploads/a", 429, 429},
		{"POST /blobs/uploads", 429, 429},
		{"HEAD /blobs/objects/a", 503, 503},
		{"HEAD /uploads/objects", 503, 503},
		{"HEAD /uploads/contract", 429, 429},
		{"HEAD /uploads/uploads/a", 503, 423},
	} {
		method, path, _ := strings.Cut(tt.route, " ")
		assert.Equal(t, tt.want, filexfer.RefusalStatus(httptest.NewRequest(method, "/v1/files"+path, nil), tt.status), tt)
	}
}

func TestAnEmptyFileIsFinishedInItsPost(t *testing.T) {
	c := onLoopback(t)
	id := c.tus("POST", "/uploads", "", "Upload-Length", "0").is(201).at(0).id()
	c.serves(id, "")
	c.head(id).is(200).at(0).has("Upload-Length", "0")
}

func TestUppySendsExtraMetadataAndAsksAfterFinishedUploads(t *testing.T) {
	c := onLoopback(t).in("documents")
	pairs := []string{"relativePath", "null", "name", "a.pdf", "type", "", "fileType", "invoice", "filetype", "application/pdf", "filename", "a.pdf"}
	id := c.create(len(pdf), pairs...)
	c.patch(id, 0, pdf).is(204)
	c.head(id).is(200).at(len(pdf)).has("Upload-Length", "35", "Upload-Metadata", meta(pairs...))
	assert.Equal(t, new("a.pdf"), c.list()[0].Filename)
}

func Test002c_ABrowsersWrongOrEmptyTypeIsIgnored(t *testing.T) {
	const csv = "name;age\nann;7\nbob;8\n"
	for _, declared := range []string{"application/vnd.ms-excel", ""} {
		onLoopback(t).in("documents").byEachRoute(csv, []string{"filename", "a.csv", "filetype", declared}, func(_ *testing.T, c client, last answer) {
			c.serves(last.is(201, 204).id(), csv).has("Content-Type", "text/csv")
		})
	}
}

func TestARequestAtTheWrongEndpointIsToldTheRightOne(t *testing.T) {
	c := onLoopback(t)
	for _, length := range [][]string{{"Upload-Length", "100"}, {"Upload-Defer-Length", "1"}} {
		c.tus("POST", "/objects", "", length...).refuses(400, "bad_upload_request", "/v1/files/blobs/uploads")
	}
	assert.Empty(t, c.list())
	c.do("POST", "/uploads", "a file").refuses(412, "tus_version", "Tus-Resumable", "/objects")
}

func TestARefusalSaysWhatToDoInPlainWords(t *testing.T) {
	c := onLoopback(t).in("documents")
	c.do("POST", "/objects", pdf).refuses(400, "bad_metadata", "Upload-Metadata", "?filename=")
	c.as("anon").get("/objects").refuses(403, "forbidden", "may not list files")
}
