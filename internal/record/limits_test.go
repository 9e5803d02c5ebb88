package record_test

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/middleware/identity"
)

// deadlineWriter keeps the last deadlines that it was given.
type deadlineWriter struct {
	http.ResponseWriter
	read, write time.Time
}

func (w *deadlineWriter) SetReadDeadline(t time.Time) error  { w.read = t; return nil }
func (w *deadlineWriter) SetWriteDeadline(t time.Time) error { w.write = t; return nil }

func (*deadlineWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, _ := net.Pipe()
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

func withDeadlines(t *testing.T, body string, test func(*testing.T, *record.Record, *deadlineWriter)) {
	synctest.Test(t, func(t *testing.T) {
		w := &deadlineWriter{ResponseWriter: httptest.NewRecorder()}
		r := httptest.NewRequestWithContext(t.Context(), "POST", "/", strings.NewReader(body))
		if body == "" {
			r.Body = http.NoBody
		}
		test(t, record.New(w, r), w)
	})
}

func TestAdmissionBoundsReadsAndHasOneDoneChannel(t *testing.T) {
	withDeadlines(t, "body", func(t *testing.T, rec *record.Record, w *deadlineWriter) {
		rec.AdmitWithin(time.Minute)
		assert.Equal(t, time.Minute, time.Until(w.read))
		ctx := rec.Request().Context()
		first := ctx.Done()
		assert.Equal(t, first, ctx.Done())
		rec.Finish()
		assert.Equal(t, first, ctx.Done())
		time.Sleep(time.Hour)
		assert.NoError(t, ctx.Err())
	})
}

func TestALimitWithinALimit(t *testing.T) {
	for inner, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 50 * time.Second} {
		withDeadlines(t, "body", func(t *testing.T, rec *record.Record, w *deadlineWriter) {
			rec.AdmitWithin(time.Minute)
			outer, endOuter := rec.Limit(rec.Request().Context(), time.Minute)
			defer endOuter()
			time.Sleep(10 * time.Second)
			ctx, end := rec.Limit(outer, inner)
			assert.Equal(t, want, time.Until(w.read), "it counts from now, and lengthens nothing")
			end()
			assert.Equal(t, []error{context.Canceled, nil}, []error{ctx.Err(), outer.Err()})
		})
	}
}

func TestWhileChecksWithItsOwnIdentityUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, seen := identity.Set(t.Context(), identity.Info{RequestID: "first"}), make(chan string, 10)
		ctx, stop := record.While(parent, func(ctx context.Context) error {
			seen <- identity.From(ctx).RequestID
			time.Sleep(time.Second / 2)
			return nil
		})
		identity.Set(ctx, identity.Info{RequestID: "changed"})
		assert.Equal(t, "first", <-seen)
		stop() // In the middle of a check.
		time.Sleep(5 * time.Second)
		assert.Empty(t, seen)
	})
}

func TestWatchLeavesTimeToWriteTheEnd(t *testing.T) {
	for took, want := range map[time.Duration]time.Duration{0: time.Minute, time.Hour: time.Second} {
		withDeadlines(t, "", func(t *testing.T, rec *record.Record, w *deadlineWriter) {
			_, stop := rec.Watch(rec.Request().Context(), time.Second, time.Minute)
			time.Sleep(took)
			synctest.Wait()
			assert.Equal(t, took == 0, w.write.IsZero(), "an interim answer may be waiting to be written")
			stop()
			assert.Equal(t, want, time.Until(w.write))
		})
	}
}

func TestWatchNoticesTheShorterLimitTakingOver(t *testing.T) {
	withDeadlines(t, "", func(t *testing.T, rec *record.Record, _ *deadlineWriter) {
		ctx, stop := rec.Watch(rec.Request().Context(), time.Hour, 10*time.Second)
		defer stop()
		time.Sleep(15 * time.Second)
		rec.Writer().WriteHeader(http.StatusOK)
		<-ctx.Done()
		assert.Equal(t, 25*time.Second, time.Since(rec.Start))
	})
}

func TestWatchLeavesNoDeadlineOnAConnectionThatWasHandedOn(t *testing.T) {
	withDeadlines(t, "", func(t *testing.T, rec *record.Record, w *deadlineWriter) {
		_, stop := rec.Watch(rec.Request().Context(), time.Second, time.Minute)
		_, _, err := http.NewResponseController(rec.Writer()).Hijack()
		stop()
		assert.Equal(t, []any{nil, time.Time{}}, []any{err, w.write})
	})
}
