package filexfer

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// sendStep is the most that is sent between two looks at the request's context.
const sendStep = 2 << 20

// sender stands between [http.ServeContent] and the client. It holds the status
// back until there is a byte to send, so that ServeContent's refusals and a store's
// failure can still become problems. And it keeps sendfile across segments.
type sender struct {
	http.ResponseWriter
	ctx     context.Context
	content *content
	sent    *atomic.Int64
	unwatch func()
	status  int
	begun   bool
	err     error
}

func (s *sender) WriteHeader(status int) { s.status = status }

func (s *sender) begin() {
	if !s.begun {
		s.begun = true
		s.ResponseWriter.WriteHeader(cmp.Or(s.status, http.StatusOK))
		s.watch()
	}
}

// watch has the end of the context fail a write that is waiting for the client.
func (s *sender) watch() {
	done := make(chan struct{})
	stop := context.AfterFunc(s.ctx, func() {
		defer close(done)
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // Otherwise the step is the last.
	})
	s.unwatch = func() {
		if !stop() {
			<-done
		}
	}
}

// end must be called before the handler returns, after which the connection is not its own.
func (s *sender) end() {
	if s.begun {
		s.unwatch()
	}
}

func (s *sender) Write(p []byte) (n int, err error) {
	if s.status >= http.StatusBadRequest {
		return len(p), nil
	}
	if s.err = s.ctx.Err(); s.err != nil {
		return 0, s.err
	}
	s.begin()
	n, s.err = s.ResponseWriter.Write(p)
	s.sent.Add(int64(n))
	return n, s.err
}

// ReadFrom hands the connection each segment's file in turn. One reader over all
// of them would hide the files from the kernel.
func (s *sender) ReadFrom(src io.Reader) (n int64, err error) {
	if limited, ok := src.(*io.LimitedReader); ok {
		if section, ok := limited.R.(*io.SectionReader); ok {
			offset, _ := section.Seek(0, io.SeekCurrent)
			n, s.err = s.content.each(offset, limited.N, s.send)
			return n, s.err
		}
	}
	return io.Copy(struct{ io.Writer }{s}, src) // Several ranges, as multipart.
}

// send leaves in part what it has not read.
func (s *sender) send(part *io.LimitedReader) error {
	step := &io.LimitedReader{R: part.R} // One inside another would hide the file too.
	for part.N > 0 && step.N == 0 {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		s.begin()
		want := min(part.N, sendStep)
		step.N = want
		n, err := io.Copy(s.ResponseWriter, step)
		s.sent.Add(n)
		if part.N -= want - step.N; err != nil {
			return err
		}
	}
	return nil
}
