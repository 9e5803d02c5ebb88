package clamd_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/clamd"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A daemon is what a mock does after it has read the command.
type daemon func(in io.Reader, out io.Writer)

// mock serves one connection, and returns its address.
func mock(t *testing.T, network, addr string, serve daemon) string {
	listener, err := net.Listen(network, addr)
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			in := bufio.NewReader(conn)
			_, _ = in.ReadString(0)
			serve(in, conn)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func scannerOf(t *testing.T, cfg clamd.Config) *clamd.Scanner {
	scanner, err := clamd.New(cfg)
	require.NoError(t, err)
	return scanner
}

func mocked(t *testing.T, serve daemon) *clamd.Scanner {
	return scannerOf(t, clamd.Config{Addr: mock(t, "tcp", "127.0.0.1:0", serve), Timeout: 30 * time.Second})
}

// unframe copies a stream's content, up to its empty frame.
func unframe(to io.Writer, in io.Reader) {
	for size := uint32(0); binary.Read(in, binary.BigEndian, &size) == nil && size > 0; {
		_, _ = io.CopyN(to, in, int64(size))
	}
}

func says(reply string) daemon {
	return func(_ io.Reader, out io.Writer) { _, _ = io.WriteString(out, reply) }
}

func listens(in io.Reader, _ io.Writer) { unframe(io.Discard, in) }

func staysSilent(in io.Reader, _ io.Writer) { _, _ = io.Copy(io.Discard, in) }

func (d daemon) then(next daemon) daemon {
	return func(in io.Reader, out io.Writer) {
		d(in, out)
		next(in, out)
	}
}

func answers(reply string) daemon { return daemon(listens).then(says(reply)) }

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func zeros(size int64) filexfer.File {
	return filexfer.File{Content: io.NewSectionReader(readerAtFunc(func(p []byte, _ int64) (int, error) { return len(p), nil }), 0, size)}
}

func fileOf(content string) filexfer.File {
	return filexfer.File{Content: io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))}
}

// verdict is "clean", "rejected: " and the reason, or "undecided: " and the error.
func verdict(err error) string {
	if rejection, ok := errors.AsType[*filexfer.Rejection](err); ok {
		return "rejected: " + rejection.Reason
	} else if err != nil {
		return "undecided: " + err.Error()
	}
	return "clean"
}

func Test002e_OnlyAnOKAfterTheWholeFileIsClean(t *testing.T) {
	const tooLong = "INSTREAM size limit exceeded. ERROR\x00"
	for _, tt := range []struct {
		name   string
		daemon daemon
		size   int64
		want   string
	}{
		{"OK", answers("stream: OK\x00"), 10, "^clean"},
		{"a finding", answers("stream: Some.Worm FOUND\x00"), 10, "^rejected.*Some.Worm"},
		{"a finding named OK", answers("stream: OK FOUND\x00"), 10, "^rejected"},
		{"a limit", answers("stream: Heuristics.Limits.Exceeded.MaxRecursion FOUND\x00"), 10, "^rejected.*too large"},
		{"a reply, then a write error", says(tooLong), clamd.MaxSize, "^rejected.*too large"},
		{"more than any clamd scans", answers("stream: OK\x00"), clamd.MaxSize + 1, "^rejected.*too large"},
		{"an error", answers("stream: Can't allocate memory ERROR\x00"), 10, "^undecided.*allocate"},
		{"garbage", answers("HTTP/1.1 200 OK\x00"), 10, "^undecided.*unexpected"},
		{"an empty reply", answers("\x00"), 10, "^undecided.*unexpected"},
		{"an OK that is cut short", answers("stream: OK"), 10, "^undecided"},
		{"an overlong reply", answers(strings.Repeat("x", 1<<20) + " FOUND\x00"), 10, "^undecided"},
		{"a hang-up at the end", listens, 10, "^undecided"},
		{"a hang-up at the start", says(""), clamd.MaxSize, "^undecided"},
		{"an early OK, then a hang-up", says("stream: OK\x00"), clamd.MaxSize, "^undecided"},
		{"an early OK, and it reads on", says("stream: OK\x00").then(staysSilent), clamd.MaxSize, "^undecided.*before the end"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			assert.Regexp(t, tt.want, verdict(mocked(t, tt.daemon).Check(t.Context(), zeros(tt.size))))
		})
	}
}

func TestAReplyIsHeardFromADaemonThatHasStoppedReading(t *testing.T) {
	stalled := says("INSTREAM size limit exceeded. ERROR\x00").then(func(io.Reader, io.Writer) { <-t.Context().Done() })
	assert.Regexp(t, "^rejected", verdict(mocked(t, stalled).Check(t.Context(), zeros(clamd.MaxSize))))
}

func TestSilenceEndsWithTheTimeoutOrTheContext(t *testing.T) {
	impatient := scannerOf(t, clamd.Config{Addr: mock(t, "tcp", "127.0.0.1:0", staysSilent), Timeout: 50 * time.Millisecond})
	assert.Regexp(t, "^undecided.*(deadline|timeout)", verdict(impatient.Check(t.Context(), zeros(10))))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelling := daemon(listens).then(func(io.Reader, io.Writer) { cancel() }).then(staysSilent)
	assert.ErrorIs(t, mocked(t, cancelling).Check(ctx, zeros(10)), context.Canceled)
}

func TestAFileThatCannotBeReadIsNotClean(t *testing.T) {
	broken := errors.New("the disk is broken")
	content := io.NewSectionReader(readerAtFunc(func([]byte, int64) (int, error) { return 0, broken }), 0, 10)
	assert.ErrorIs(t, mocked(t, answers("stream: OK\x00")).Check(t.Context(), filexfer.File{Content: content}), broken)
}

func TestTheFileIsNotReadAfterTheReturn(t *testing.T) {
	reading, hungUp := make(chan struct{}), make(chan struct{})
	var read atomic.Bool
	content := io.NewSectionReader(readerAtFunc(func(p []byte, _ int64) (int, error) {
		close(reading)
		<-hungUp
		time.Sleep(20 * time.Millisecond) // Time for a Check that does not wait to return.
		read.Store(true)
		return len(p), nil
	}), 0, 10)
	hasty := daemon(func(io.Reader, io.Writer) { <-reading }).then(says("ERROR\x00")).then(staysSilent).then(func(io.Reader, io.Writer) { close(hungUp) })
	require.Error(t, mocked(t, hasty).Check(t.Context(), filexfer.File{Content: content}))
	assert.True(t, read.Load())
}

func TestTheDaemonGetsEveryByte(t *testing.T) {
	for _, size := range []int{0, 1, 64 << 10, 64<<10 + 1, 1 << 20} {
		content, got := strings.Repeat("1234567", size)[:size], make(chan string, 1)
		addr := mock(t, "unix", filepath.Join(t.TempDir(), "s"), daemon(func(in io.Reader, _ io.Writer) {
			var all bytes.Buffer
			unframe(&all, in)
			got <- all.String()
		}).then(says("stream: OK\x00")))
		require.NoError(t, scannerOf(t, clamd.Config{Addr: "unix://" + addr}).Check(t.Context(), fileOf(content)))
		assert.Zero(t, strings.Compare(content, <-got), size)
	}
}

func TestPingWantsPong(t *testing.T) {
	require.NoError(t, mocked(t, says("PONG\x00")).Ping(t.Context()))
	assert.ErrorContains(t, mocked(t, says("UNKNOWN COMMAND\x00")).Ping(t.Context()), "UNKNOWN COMMAND")
}

func TestAddresses(t *testing.T) {
	for addr, valid := range map[string]bool{
		"127.0.0.1:3310": true, " tcp://localhost:3310\n": true, "[::1]:3310": true, "/run/clamd.ctl": true, //nolint:gocritic // As people paste it.
		"": false, "localhost": false, "3310": false, "localhost:70000": false, "http://localhost:3310": false,
	} {
		_, err := clamd.New(clamd.Config{Addr: addr})
		assert.Equal(t, valid, err == nil, addr)
	}
}
