package filexfer_test

import (
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/sqlstore"
	"github.com/biplane/biplane/middleware/identity"
)

// Each of these benchmarks has rounds of its own, so run them with -benchtime=1x.

// The heap is that of the whole process: the data plane, the service and the client.
func BenchmarkHeapOf2GiB(b *testing.B) {
	const size = 2 << 30
	inChunks := func(s *costSite) string {
		for s.begin(size); s.offset < size; {
			s.patch(256 << 10)
		}
		return s.open
	}
	inForm := func(s *costSite) string {
		start := strings.TrimSuffix(file("a", ""), "\r\n")
		body := io.MultiReader(strings.NewReader(start), io.LimitReader(s.noise, size), strings.NewReader("\r\n--"+boundary+"--\r\n"))
		return path.Base(s.send("POST", "/objects", body, -1, "Content-Type", formType).Get("Location"))
	}
	for _, way := range []struct {
		name   string
		upload func(*costSite) (id string)
	}{
		{"one-PATCH", func(s *costSite) string { return s.upload(size) }},
		{"one-shot", func(s *costSite) string { return path.Base(s.do("POST", "/objects", size).Get("Location")) }},
		{"form", inForm},
		{"256KiB-chunks", inChunks},
	} {
		b.Run(way.name, func(b *testing.B) {
			s := newCostSite(b)
			data, _ := wholePlanes(b, s.service)
			s.costClient = costServer(b, data)
			costInHeap(b, "upload", func() { s.object = way.upload(s) })
			costInHeap(b, "download", func() {
				require.Equal(b, strconv.FormatInt(size, 10), s.do("GET", "/objects/"+s.object, 0).Get("Content-Length"))
			})
		})
	}
}

// costInHeap reports the most that the heap grew while f ran, garbage included.
func costInHeap(b *testing.B, name string, f func()) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	runtime.GC() // The first only ages what pools hold.
	before, ended, peak := heap(), make(chan struct{}), make(chan uint64, 1)
	go func() {
		for most, tick := before, time.Tick(time.Millisecond); ; {
			select {
			case <-tick:
				most = max(most, heap())
			case <-ended:
				peak <- max(most, heap())
				return
			}
		}
	}()
	func() {
		defer close(ended)
		f()
	}()
	added := float64(<-peak-before) / (1 << 20)
	b.ReportMetric(added, name+"-heap-MiB")
	assert.Less(b, added, 16.0, "MiB that the %s added to the heap", name)
}

func BenchmarkUploadAgainstPlainCopy(b *testing.B) {
	const size = 256 << 20
	site, file := newCostSite(b), filepath.Join(b.TempDir(), "copy")
	plain := costServer(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		out, err := os.Create(file)
		if err == nil {
			_, err = io.Copy(io.MultiWriter(out, hash), r.Body)
			err = errors.Join(err, out.Sync(), out.Close())
		}
		assert.NoError(b, err)
		fmt.Fprintf(w, "%x", hash.Sum(nil))
	}))
	ratio, ours, theirs := costRatio(9, func() time.Duration { return site.uploadOnce(size) }, func() time.Duration {
		defer func() { require.NoError(b, os.Remove(file)) }()
		return costOf(1, func() { plain.do("POST", "", size) })
	})
	b.ReportMetric(size/1e6/ours.Seconds(), "MB/s")
	b.ReportMetric(size/1e6/theirs.Seconds(), "plain-MB/s")
	b.ReportMetric(ratio, "x-plain")
	assert.GreaterOrEqual(b, ratio, 0.9, "speed, as a share of the plain copy's")
}

func BenchmarkTenfoldFileSize(b *testing.B) {
	const size = 32 << 20
	small, large := newCostSite(b), newCostSite(b)
	small.size, large.size = size, 10*size
	costGrowth(b, "upload-byte", 7, small, large, func(s *costSite) time.Duration { return s.uploadOnce(s.size) * size / time.Duration(s.size) })
	for _, s := range []*costSite{small, large} {
		s.object = s.upload(s.size)
		s.begin(2 * s.size)
		s.patch(s.size)
	}
	costGrowth(b, "download-byte", 7, small, large, func(s *costSite) time.Duration {
		return costOf(1, func() { s.do("GET", "/objects/"+s.object, 0) }) * size / time.Duration(s.size)
	})
	costOfRequests(b, small, large)
}

func BenchmarkTenfoldSegments(b *testing.B) {
	const chunk = 1 << 10
	small, large := newCostSite(b), newCostSite(b)
	for s, segments := range map[*costSite]int64{small: 400, large: 4000} {
		s.size = segments * chunk
		for _, length := range []int64{s.size, 1 << 30} { // An object, and then an open upload.
			s.object = s.open
			s.begin(length)
			for range segments {
				s.patch(chunk)
			}
		}
	}
	costGrowth(b, "download-byte", 15, small, large, func(s *costSite) time.Duration {
		return costOf(1, func() { s.do("GET", "/objects/"+s.object, 0) }) * time.Duration(small.size) / time.Duration(s.size)
	})
	costOfRequests(b, small, large)
}

func BenchmarkTenfoldObjects(b *testing.B) {
	small, large := newCostSite(b), newCostSite(b)
	for s, objects := range map[*costSite]int{small: 10_000, large: 100_000} {
		s.size = 64 << 10
		s.object = s.upload(s.size)
		s.multiply(objects)
		s.begin(1 << 30)
	}
	costOfRequests(b, small, large)
	for name, query := range map[string]func(*costSite) string{
		"first-page": func(*costSite) string { return "" },
		"last-page":  func(s *costSite) string { return "?cursor=" + strconv.FormatInt(101, 36) + "-" + s.object },
	} {
		costGrowth(b, name, 31, small, large, func(s *costSite) time.Duration {
			return costOf(5, func() { s.do("GET", "/objects"+query(s), 0) })
		})
	}
}

func costOfRequests(b *testing.B, small, large *costSite) {
	for name, request := range map[string]func(*costSite){
		"PATCH": func(s *costSite) { s.patch(1 << 10) },
		"HEAD":  func(s *costSite) { s.do("HEAD", "/uploads/"+s.open, 0) },
		"range": func(s *costSite) {
			s.do("GET", "/objects/"+s.object, 0, "Range", fmt.Sprintf("bytes=%d-%d", s.size/4*3, s.size/4*3+99))
		},
	} {
		costGrowth(b, name, 31, small, large, func(s *costSite) time.Duration { return costOf(5, func() { request(s) }) })
	}
}

func costGrowth(b *testing.B, name string, rounds int, small, large *costSite, cost func(*costSite) time.Duration) {
	ratio, _, _ := costRatio(rounds, func() time.Duration { return cost(small) }, func() time.Duration { return cost(large) })
	b.ReportMetric(ratio, "x-per-"+name)
	assert.LessOrEqual(b, ratio, 1.5, "growth of the cost per %s", name)
}

// costRatio returns the medians of second over first, and of each. They take turns
// to lead, after one round to warm up.
func costRatio(rounds int, first, second func() time.Duration) (ratio float64, _, _ time.Duration) {
	var ratios []float64
	var costs [2][]time.Duration
	for round := range rounds + 1 {
		for _, i := range []int{round % 2, 1 - round%2} {
			costs[i] = append(costs[i], []func() time.Duration{first, second}[i]())
		}
		ratios = append(ratios, float64(costs[1][round])/float64(costs[0][round]))
	}
	slices.Sort(ratios[1:])
	slices.Sort(costs[0][1:])
	slices.Sort(costs[1][1:])
	return ratios[1+rounds/2], costs[0][1+rounds/2], costs[1][1+rounds/2]
}

func costOf(times int, f func()) time.Duration {
	began := time.Now()
	for range times {
		f()
	}
	return time.Since(began)
}

// costClient sends requests over a loopback socket.
type costClient struct {
	b      *testing.B
	server *httptest.Server
	noise  costNoise
}

func costServer(b *testing.B, h http.Handler) costClient {
	server := httptest.NewServer(h)
	b.Cleanup(server.Close)
	noise := make(costNoise, 1<<20)
	_, _ = rand.Read(noise)
	return costClient{b, server, noise}
}

// costNoise is an endless body that costs the client next to nothing.
type costNoise []byte

func (n costNoise) Read(p []byte) (int, error) { return copy(p, n), nil }

func (c costClient) do(method, target string, length int64, headers ...string) http.Header {
	return c.send(method, target, io.LimitReader(c.noise, length), length, headers...)
}

func (c costClient) send(method, target string, body io.Reader, length int64, headers ...string) http.Header {
	r, err := http.NewRequestWithContext(c.b.Context(), method, c.server.URL+"/v1/files/blobs"+target, nil)
	require.NoError(c.b, err)
	if length != 0 {
		r.Body, r.ContentLength = io.NopCloser(body), length
	}
	for header := range slices.Chunk(append([]string{"Tus-Resumable", "1.0.0", "Content-Type", chunkType, "Apikey", planeKey}, headers...), 2) {
		r.Header.Set(header[0], header[1])
	}
	answer, err := c.server.Client().Do(r)
	require.NoError(c.b, err)
	_, err = io.Copy(io.Discard, answer.Body)
	require.NoError(c.b, errors.Join(err, answer.Body.Close()))
	require.Less(c.b, answer.StatusCode, http.StatusMultipleChoices)
	return answer.Header
}

// costSite is a service on the disk and SQLite, with one object and one open upload.
type costSite struct {
	costClient
	service      *filexfer.Service
	db           *sql.DB
	dir          string
	object, open string
	size, offset int64 // Of the object, and of the open upload.
}

func newCostSite(b *testing.B) *costSite {
	dir := b.TempDir()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(dir, "files.db")+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	require.NoError(b, err)
	records, err := sqlstore.Open(b.Context(), sqlstore.Config{DB: db, Dialect: sqlstore.SQLite})
	require.NoError(b, err)
	disk, err := filexfer.OpenDisk(filepath.Join(dir, "files"))
	require.NoError(b, err)
	service, err := filexfer.New(b.Context(), filexfer.Config{
		Classes: []filexfer.Contract{{Class: "blobs", Opaque: true, MaxSize: 2 << 30, UploadTTL: time.Hour, NoScanReason: filexfer.TrustedProducer}},
		Blobs:   disk, Records: records, LinkSecrets: []string{strings.Repeat("s", 32)}, SweepEvery: time.Hour,
	})
	require.NoError(b, err)
	b.Cleanup(func() {
		service.Close()
		assert.NoError(b, errors.Join(disk.Close(), db.Close()))
	})
	return &costSite{service: service, db: db, dir: dir, costClient: costServer(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		service.ServeHTTP(w, r.WithContext(identity.Set(r.Context(), identity.Info{Caller: identity.Caller{ID: "ann"}})))
	}))}
}

func (s *costSite) begin(size int64) {
	s.open, s.offset = path.Base(s.do("POST", "/uploads", 0, "Upload-Length", strconv.FormatInt(size, 10)).Get("Location")), 0
}

func (s *costSite) patch(length int64) {
	s.do("PATCH", "/uploads/"+s.open, length, "Upload-Offset", strconv.FormatInt(s.offset, 10))
	s.offset += length
}

func (s *costSite) upload(size int64) (id string) {
	s.begin(size)
	s.patch(size)
	return s.open
}

func (s *costSite) uploadOnce(size int64) time.Duration {
	defer func() { s.do("DELETE", "/objects/"+s.open, 0) }()
	return costOf(1, func() { s.upload(size) })
}

// multiply copies the object's rows, ranked from 1 up, and gives each copy a folder.
// To upload so many would take minutes.
func (s *costSite) multiply(objects int) {
	ctx := s.b.Context()
	tx, err := s.db.BeginTx(ctx, nil)
	require.NoError(s.b, err)
	folder, err := filepath.Glob(filepath.Join(s.dir, "files", "*", s.object))
	require.NoError(s.b, err)
	_, err0 := tx.ExecContext(ctx, `PRAGMA cache_size = -500000`) // Only while the rows go in.
	record, err1 := tx.PrepareContext(ctx, `INSERT INTO filexfer_records
		SELECT $2, version, project, class, shelf, owner, $3, due, reserved, data FROM filexfer_records WHERE id = $1`)
	segment, err2 := tx.PrepareContext(ctx, `INSERT INTO filexfer_segments
		SELECT $2, end_at, start_at, blob_key FROM filexfer_segments WHERE record_id = $1`)
	require.NoError(s.b, errors.Join(err0, err1, err2))
	defer record.Close()  //nolint:errcheck // The commit has closed it.
	defer segment.Close() //nolint:errcheck // As above.
	for rank := 1; rank < objects; rank++ {
		id := strings.ToLower(rand.Text())
		_, err1 := record.ExecContext(ctx, s.object, id, rank)
		_, err2 := segment.ExecContext(ctx, s.object, id)
		require.NoError(s.b, errors.Join(err1, err2, os.Mkdir(filepath.Join(filepath.Dir(folder[0]), id), 0o700)))
	}
	_, err = tx.ExecContext(ctx, `PRAGMA cache_size = -2000`) // SQLite's default.
	require.NoError(s.b, errors.Join(err, tx.Commit()))
}
