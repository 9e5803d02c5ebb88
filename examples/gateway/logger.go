package main

import (
	"bufio"
	"io"
	"log/slog"
	"sync"
	"time"
)

// logDelay is how long a line may wait for others, and so what a crash can lose of the log.
const logDelay = 50 * time.Millisecond

// newLogger returns a logger that spares each request a system call. Call flush before the exit.
func newLogger(format string, to io.Writer) (log *slog.Logger, flush func()) {
	out := &logBuffer{lines: bufio.NewWriterSize(to, 64<<10), to: to}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out, nil)), out.flush
	}
	return slog.New(slog.NewTextHandler(out, nil)), out.flush
}

// logBuffer passes on whole lines only.
type logBuffer struct {
	mu    sync.Mutex
	lines *bufio.Writer
	to    io.Writer
	timer *time.Timer // Set while lines wait.
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(line) > b.lines.Available() {
		b.send()
	}
	if b.timer == nil {
		b.timer = time.AfterFunc(logDelay, b.flush)
	}
	return b.lines.Write(line)
}

func (b *logBuffer) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
	}
	b.send()
}

// send forgets a failure, so that the log goes on once a full disk has room again.
func (b *logBuffer) send() {
	_ = b.lines.Flush()
	b.lines.Reset(b.to)
}
