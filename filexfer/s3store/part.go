package s3store

import (
	"bufio"
	"io"
	"sync"
)

const (
	// partSize is over S3's least, 5 MiB, so that the usual chunks of 5 to 8 MiB
	// take one request each.
	partSize  = 8 << 20
	blockSize = 64 << 10
)

type block [blockSize]byte

// A part holds one request's body, which S3 must be told the length of and the SDK
// may send again. It takes memory a block at a time, as bytes arrive.
type part struct {
	pool   *sync.Pool
	blocks []*block
	size   int64
}

// fill replaces the part with the next of the content, and reports whether more follows.
func (p *part) fill(content *bufio.Reader) (more bool, err error) {
	p.release()
	for p.size < partSize && err == nil { // io.ReadFull would confuse a cut with the end.
		if p.size == int64(len(p.blocks))*blockSize {
			p.blocks = append(p.blocks, p.pool.Get().(*block))
		}
		var n int
		n, err = content.Read(p.blocks[p.size/blockSize][p.size%blockSize:])
		p.size += int64(n)
	}
	if err == nil {
		_, err = content.Peek(1)
	}
	if err == io.EOF { // An error that wraps it is a failure, not the end.
		return false, nil
	}
	return err == nil, err
}

func (p *part) release() {
	for _, b := range p.blocks {
		p.pool.Put(b)
	}
	clear(p.blocks)
	p.blocks, p.size = p.blocks[:0], 0
}

// body is valid until the next fill. The SDK reads none after its call has returned.
func (p *part) body() io.ReadSeeker { return io.NewSectionReader(p, 0, p.size) }

// ReadAt relies on the section reader to stay within the size.
func (p *part) ReadAt(b []byte, offset int64) (n int, _ error) {
	for n < len(b) {
		at := offset + int64(n)
		n += copy(b[n:], p.blocks[at/blockSize][at%blockSize:])
	}
	return n, nil
}
