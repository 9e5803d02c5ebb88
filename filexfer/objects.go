package filexfer

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/biplane/biplane/internal/urlpath"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

type objectView struct {
	ID        string    `json:"id"`
	Size      int64     `json:"size"`
	SHA256    string    `json:"sha256"`
	MediaType string    `json:"media_type"`
	Filename  *string   `json:"filename"`
	CreatedAt time.Time `json:"created_at"`
}

func viewOf(u *upload, found findings) objectView {
	return objectView{u.id, u.Offset, found.sha256, found.mediaType, orNull(u.Metadata.Filename), u.CreatedAt}
}

// listObjects may give a short page before the last: only a null cursor is the end.
func (c *class) listObjects(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	q, err := c.parseListing(r)
	if err != nil {
		return err
	}
	limit := q.Limit
	q.Limit++
	records, err := c.records.List(ctx, q)
	if err != nil {
		return storeProblem(err)
	}
	page := struct {
		Objects    []objectView `json:"objects"`
		NextCursor *string      `json:"next_cursor"`
	}{Objects: []objectView{}}
	if len(records) > limit {
		last := records[limit-1]
		records, page.NextCursor = records[:limit], new(strconv.FormatInt(last.Rank, 36)+"-"+last.ID)
	}
	for _, record := range records {
		u, err := uploadOf(record)
		if err != nil {
			return storeProblem(err)
		}
		readable, err := c.may(ctx, asking(ctx, Read), u)
		if err != nil {
			return err
		}
		if readable && u.available() {
			page.Objects = append(page.Objects, viewOf(u, findings{u.SHA256, u.MediaType}))
		}
	}
	return writeJSON(w, http.StatusOK, page)
}

// parseListing scopes the query by the caller alone, so a forged cursor can only
// move within what they may list.
func (c *class) parseListing(r *http.Request) (Query, error) {
	access := asking(r.Context(), ListAll)
	q := Query{Project: access.Caller.Project, Class: c.Class, Shelf: shelfObjects}
	all, err := c.may(r.Context(), access, nil)
	if err == nil && !all {
		q.Owner, err = ownerOf(access.Caller), c.require(r.Context(), ListOwn, nil)
	}
	if err != nil {
		return q, err
	}
	if q.Limit, err = strconv.Atoi(cmp.Or(queryValue(r, "limit"), strconv.Itoa(defaultPage))); err != nil || q.Limit < 1 || q.Limit > maxPage {
		return q, badRequest("The limit must be from 1 to %d.", maxPage)
	}
	if cursor := queryValue(r, "cursor"); cursor != "" {
		var rank string
		rank, q.AfterID, _ = strings.Cut(cursor, "-")
		if q.AfterRank, err = strconv.ParseInt(rank, 36, 64); err != nil || !idPattern.MatchString(q.AfterID) {
			return q, badRequest("The cursor must be the next_cursor of a page.")
		}
	}
	return q, nil
}

// queryValue keeps a malformed value, to be refused. [net/url.URL.Query] drops it,
// and a client with a damaged cursor would then get the first page for ever.
func queryValue(r *http.Request, name string) string {
	values, _ := urlpath.CutParam(r.URL.RawQuery, name)
	return strings.Join(values, ",")
}

func (c *class) deleteObject(w http.ResponseWriter, r *http.Request) error {
	u, err := c.findFor(r.Context(), Delete, r.PathValue("id"))
	if err != nil {
		return err
	}
	if u.State != completed && !u.finishing() {
		return notFound()
	}
	final := aborted
	if u.State == completed {
		final = completed
	}
	if err := c.remove(r.Context(), u, final); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
