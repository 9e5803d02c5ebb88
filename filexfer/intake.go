package filexfer

import (
	"cmp"
	"crypto/sha256"
	"encoding"
	"errors"
	"hash"
	"io"
	"math"
	"net/http"
	"sync"
	"time"
)

// commitEvery is how long a slow request goes between commits, given minChunk bytes.
const commitEvery = 5 * time.Second

type block [minChunk]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// intake cuts a request's body into segments, and is the reader of each in turn. A
// segment ends cleanly however the body does, so that a store keeps what has arrived.
//
// It hashes each block on another goroutine, while that block is written and the
// next is read.
type intake struct {
	body     io.Reader
	room     int64 // How much more the upload can take.
	overflow error
	whole    hash.Hash
	checksum hash.Hash // May be nil.
	hashing  sync.WaitGroup
	// admit is asked about each block before a store sees it. Its error must be a problem.
	admit func(n int, last bool) error

	current, spare *block
	unread         []byte
	taken          int64 // Of this segment.
	began          time.Time
	err            error // How the body ended, once it has. io.EOF if it was whole.
}

func newIntake(c chunk, hashState []byte, room int64, overflow error) (*intake, error) {
	in := &intake{body: c.body, room: room, overflow: overflow, checksum: c.checksum}
	var err error
	if in.whole, err = resumeHash(hashState); err != nil {
		return nil, err
	}
	in.current, in.spare = blocks.Get().(*block), blocks.Get().(*block)
	return in, nil
}

func resumeHash(state []byte) (hash.Hash, error) {
	h := sha256.New()
	if state == nil {
		return h, nil
	}
	return h, h.(encoding.BinaryUnmarshaler).UnmarshalBinary(state)
}

// hashState covers all that has been read.
func (in *intake) hashState() []byte {
	in.hashing.Wait()
	state, _ := in.whole.(encoding.BinaryMarshaler).MarshalBinary() // SHA-256's never fails.
	return state
}

func (in *intake) close() {
	in.hashing.Wait()
	blocks.Put(in.current)
	blocks.Put(in.spare)
}

// cut reports whether the body has ended otherwise than it should. It also waits
// for the hashes to catch up.
func (in *intake) cut() bool {
	in.hashing.Wait()
	return in.err != nil && in.err != io.EOF //nolint:errorlint // A store's error may wrap one, from its own connection.
}

// salvageable reports whether the body broke off, as against being refused.
func (in *intake) salvageable() bool {
	_, tooLarge := errors.AsType[*http.MaxBytesError](in.err)
	return !tooLarge && statusOf(in.err) == 0
}

// beginSegment reports whether there is anything to store.
func (in *intake) beginSegment() bool {
	in.taken, in.began = 0, time.Now()
	return in.fill()
}

// fill reads the segment's next block, and reports whether there is one.
func (in *intake) fill() bool {
	limit := int64(segmentSize)
	if in.checksum != nil {
		limit = math.MaxInt64
	} else if in.taken > 0 && time.Since(in.began) >= commitEvery {
		limit = 0
	}
	if in.err != nil || in.taken >= limit {
		return false
	}
	in.current, in.spare = in.spare, in.current
	buf := in.current[:min(in.room, minChunk)]
	n := 0
	for n < len(buf) && in.err == nil { // io.ReadFull would make a clean end look like a cut.
		var read int
		read, in.err = in.body.Read(buf[n:])
		n += read
	}
	if in.room -= int64(n); in.room == 0 && in.err == nil {
		// The last byte that fits must be the last that comes, and is not committed before that is known.
		in.err = expectEnd(in.body, in.overflow)
	}
	if err := in.admit(n, in.err != nil); err != nil {
		in.err, n = err, 0
	}
	in.unread, in.taken = buf[:n], in.taken+int64(n)
	in.hashing.Wait()
	in.hashing.Go(func() {
		in.whole.Write(buf[:n])
		if in.checksum != nil {
			in.checksum.Write(buf[:n])
		}
	})
	return n > 0
}

func (in *intake) Read(p []byte) (int, error) {
	if len(in.unread) == 0 && !in.fill() {
		return 0, io.EOF
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

// WriteTo spares [io.Copy] a copy, and gives the disk whole blocks.
func (in *intake) WriteTo(w io.Writer) (total int64, err error) {
	for err == nil && (len(in.unread) > 0 || in.fill()) {
		var n int
		n, err = w.Write(in.unread)
		in.unread, total = in.unread[n:], total+int64(n)
	}
	return total, err
}

// expectEnd returns how the body ends, or overflow if it goes on.
func expectEnd(body io.Reader, overflow error) error {
	_, err := io.ReadFull(body, make([]byte, 1))
	return cmp.Or(err, overflow)
}

func hasMore(body io.Reader) bool { return expectEnd(body, nil) == nil }
