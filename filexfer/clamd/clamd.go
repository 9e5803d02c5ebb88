// Package clamd scans filexfer's uploads with ClamAV's daemon.
//
// A file that clamd has not read whole is rejected, never taken for clean. But
// clamd must say when that happens, so set this in clamd.conf:
//
//	AlertExceedsMax yes
//
// Without it, clamd answers "OK" for content past MaxFileSize, MaxScanSize or
// MaxRecursion. Also set StreamMaxLength and MaxFileSize to the class's cap.
package clamd

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/biplane/biplane/filexfer"
)

// MaxSize is the most that ClamAV can scan, however it is configured.
const MaxSize = 2<<30 - 3

const (
	frameSize   = 64 << 10
	maxReply    = 4 << 10
	dialTimeout = 5 * time.Second
)

// Config configures a [Scanner].
type Config struct {
	// Addr is a host and port, or the path of a Unix socket.
	Addr string
	// Timeout bounds one scan. The default is 5 minutes.
	Timeout time.Duration
}

// Scanner is a [filexfer.Check] for a contract's Scanner field.
type Scanner struct {
	network, addr string
	timeout       time.Duration
}

// New returns a scanner. It connects for each file, so clamd need not be up yet.
func New(cfg Config) (*Scanner, error) {
	s := &Scanner{network: "unix", timeout: cmp.Or(max(cfg.Timeout, 0), 5*time.Minute)}
	s.addr = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(cfg.Addr), "tcp://"), "unix://")
	if !strings.HasPrefix(s.addr, "/") {
		_, port, err := net.SplitHostPort(s.addr)
		if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
			return nil, errors.New("clamd: the address must be like 127.0.0.1:3310 or /run/clamav/clamd.ctl")
		}
		s.network = "tcp"
	}
	return s, nil
}

// Ping reports whether clamd answers.
func (s *Scanner) Ping(ctx context.Context) error {
	reply, err := s.ask(ctx, "PING", func(io.Writer) error { return nil })
	if err == nil && reply != "PONG" {
		return fmt.Errorf("clamd: unexpected reply %q", reply)
	}
	return err
}

// Check implements [filexfer.Check].
func (s *Scanner) Check(ctx context.Context, file filexfer.File) error {
	tooLarge := &filexfer.Rejection{Reason: "The file is too large or too deeply nested to be scanned for malware."}
	if file.Content.Size() > MaxSize {
		return tooLarge
	}
	var sent bool
	reply, err := s.ask(ctx, "INSTREAM", func(conn io.Writer) error {
		err := stream(conn, file.Content)
		sent = err == nil
		return err
	})
	finding, found := strings.CutSuffix(strings.TrimPrefix(reply, "stream: "), " FOUND")
	switch {
	case err != nil:
		return err
	case reply == "stream: OK" && sent:
		return nil
	case strings.Contains(reply, "size limit exceeded"), found && strings.HasPrefix(finding, "Heuristics.Limits.Exceeded"):
		return tooLarge
	case found:
		return &filexfer.Rejection{Reason: fmt.Sprintf("The scanner found %.100q in the file.", finding)}
	}
	return fmt.Errorf("clamd: unexpected reply %q", reply)
}

// readError is a failure of the file, after which clamd would wait for more.
type readError struct{ error }

// ask sends a command and its data, and returns the reply.
func (s *Scanner) ask(ctx context.Context, command string, send func(io.Writer) error) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, s.network, s.addr)
	if err != nil {
		return "", fmt.Errorf("clamd: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	_, sendErr := io.WriteString(conn, "z"+command+"\x00")
	if sendErr == nil {
		sendErr = send(conn)
	}
	if _, unreadable := errors.AsType[readError](sendErr); unreadable {
		return "", fmt.Errorf("clamd: %w", sendErr)
	}
	// At StreamMaxLength clamd replies and hangs up, so a failed write may have a reply.
	reply, err := bufio.NewReader(io.LimitReader(conn, maxReply)).ReadString(0)
	if err != nil {
		return "", fmt.Errorf("clamd: %w", cmp.Or(ctx.Err(), sendErr, err))
	}
	return strings.TrimSuffix(reply, "\x00"), nil
}

// stream sends frames of a length and data. An empty one ends the file.
func stream(conn io.Writer, content *io.SectionReader) error {
	frame := make([]byte, 4+frameSize)
	for offset := int64(0); ; {
		n := min(content.Size()-offset, frameSize)
		if read, err := content.ReadAt(frame[4:4+n], offset); int64(read) < n {
			return readError{err}
		}
		binary.BigEndian.PutUint32(frame, uint32(n)) //nolint:gosec // At most frameSize.
		if _, err := conn.Write(frame[:4+n]); err != nil || n == 0 {
			return err
		}
		offset += n
	}
}
