package s3store_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListFollowsPagesAndSkipsFolders(t *testing.T) {
	store := open(t, serve(t, script(func(w http.ResponseWriter, r *http.Request) {
		page := `<Contents><Key>p/</Key></Contents><Contents><Key>p/3</Key></Contents>
			<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>`
		switch query := r.URL.Query(); {
		case query.Get("key-marker") == "p/1" && query.Get("upload-id-marker") == "a":
			page = `<Upload><Key>p/1</Key></Upload><Upload><Key>p/2</Key></Upload>`
		case query.Has("uploads"):
			page = `<Upload><Key>p/1</Key></Upload>
				<IsTruncated>true</IsTruncated><NextKeyMarker>p/1</NextKeyMarker><NextUploadIdMarker>a</NextUploadIdMarker>`
		case query.Get("continuation-token") == "next":
			page = `<Contents><Key>p/4</Key></Contents>`
		}
		fmt.Fprint(w, "<Result>", page, "</Result>")
	})))
	assert.Equal(t, []string{"p/1", "p/2", "p/3", "p/4"}, list(t, store, "p/"))
	for range store.List(t.Context(), "p/") {
		break // To yield again would panic.
	}
}

func TestDeleteMindsOnlyWhatMayRemain(t *testing.T) {
	for _, c := range []struct {
		abort, remove string
		gone          bool
	}{
		{"NoSuchUpload", "NoSuchKey", true},
		{"", "NoSuchKey", false},
		{"NoSuchUpload", "", false},
		{"NoSuchUpload", "NoSuchBucket", false},
	} {
		err := open(t, serve(t, script(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodGet:
				fmt.Fprint(w, "<Result><Upload><Key>key</Key><UploadId>id</UploadId></Upload></Result>")
			case r.URL.Query().Has("uploadId"):
				refuse(http.StatusNotFound, c.abort)(w, r)
			default:
				refuse(http.StatusNotFound, c.remove)(w, r)
			}
		}))).Delete(t.Context(), "key")
		require.Equal(t, c.gone, err == nil, "%+v: %v", c, err)
	}
}
