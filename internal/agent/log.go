package agent

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/wire"
)

const (
	// logPiece is the size at which output is uploaded without waiting for a heartbeat.
	logPiece = 1 << 20
	// logBacklog is how much output is kept while the bucket fails.
	logBacklog = 8 << 20
	// logPatience bounds the last upload, so that a log never holds up an attempt's end for long.
	logPatience = 15 * time.Second
	logTail     = 300
)

// A taskLog carries what an attempt's commands print to the bucket. It uses no
// disk, so it still works when the disk is full.
type taskLog struct {
	attempt      *attempt
	pipe, reader *os.File
	read, sent   chan struct{} // closed as each goroutine ends
	full         chan struct{}
	cancel       context.CancelFunc

	mu       sync.Mutex
	room     *sync.Cond
	redactor redactor
	backlog  []byte
	tail     []byte
	dropped  int
	failing  bool // the bucket is, so output is dropped rather than holding the program up
	draining bool
}

func newLog(ctx context.Context, t *attempt) (*taskLog, error) {
	reader, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	l := &taskLog{attempt: t, pipe: pipe, reader: reader, read: make(chan struct{}), sent: make(chan struct{}), full: make(chan struct{}, 1)}
	l.room = sync.NewCond(&l.mu)
	ctx, l.cancel = context.WithCancel(ctx)
	go func() {
		defer close(l.read)
		_, _ = io.Copy(l, reader) // a deadline ends it if a daemon keeps the pipe open
		l.mu.Lock()
		defer l.mu.Unlock()
		l.add(l.redactor.flush())
	}()
	go l.send(ctx)
	return l, nil
}

func (l *taskLog) hide(secrets []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.redactor = newRedactor(secrets)
}

func (l *taskLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.backlog) >= logBacklog && !l.failing && !l.draining {
		l.room.Wait()
	}
	l.add(l.redactor.filter(p))
	return len(p), nil
}

func (l *taskLog) add(text []byte) {
	l.tail = append(l.tail, text[max(0, len(text)-logTail):]...)
	l.tail = l.tail[max(0, len(l.tail)-logTail):]
	if len(l.backlog) >= logBacklog && (l.failing || len(l.backlog) >= logBacklog+logPiece) || l.dropped > 0 {
		l.dropped += len(text)
		return
	}
	l.backlog = append(l.backlog, text...)
	if len(l.backlog) >= logPiece {
		nudge(l.full)
	}
}

// flush has what was printed so far uploaded soon.
func (l *taskLog) flush() { nudge(l.full) }

func (l *taskLog) take() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := l.backlog
	if l.dropped > 0 {
		text = fmt.Appendf(text, "\n[tenure: %d bytes of output were dropped while the bucket failed]\n", l.dropped)
	}
	l.backlog, l.dropped = nil, 0
	l.room.Broadcast()
	return text
}

func (l *taskLog) set(flag *bool, value bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*flag = value
	l.room.Broadcast()
}

func (l *taskLog) send(ctx context.Context) {
	defer close(l.sent)
	for piece, last := 0, false; !last; {
		o, _ := l.attempt.current()
		select {
		case <-ctx.Done():
			return
		case <-l.read:
			last = true
		case <-l.full:
		case <-time.After(o.heartbeat):
		}
		text := l.take()
		if len(text) == 0 {
			continue
		}
		piece++
		_ = keepTrying(ctx, func() error { // gives up only when ctx ends
			err := put(ctx, l.attempt.agent.bucket, fmt.Sprintf("%s%09d.log", wire.LogPrefix(o.Prefix), piece), "text/plain", text)
			l.set(&l.failing, err != nil)
			return err
		})
	}
}

// drain reads the rest of the output, once no command is left to run.
func (l *taskLog) drain() {
	l.pipe.Close()
	l.set(&l.draining, true)
	_ = l.reader.SetReadDeadline(time.Now().Add(2 * time.Second))
	<-l.read
}

// explain adds to a command's failure the last line printed, which often names the cause.
func (l *taskLog) explain(err error) error {
	l.drain()
	text := bytes.TrimSpace(l.tail)
	if line := text[bytes.LastIndexAny(text, "\r\n")+1:]; len(line) > 0 {
		return fmt.Errorf("%w (last output: %q)", err, line)
	}
	return err
}

func (l *taskLog) close() {
	l.drain()
	l.reader.Close()
	defer time.AfterFunc(logPatience, l.cancel).Stop()
	<-l.sent
	l.cancel()
}

// A redactor replaces secrets in a stream, also where a write ends inside one.
type redactor struct {
	secrets []string // longest first
	held    []byte
}

const (
	redacted = "[secret]"
	// shortestSecret keeps a value such as "1" from making a log unreadable.
	shortestSecret = 4
)

func newRedactor(secrets []string) redactor {
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return len(s) < shortestSecret })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return redactor{secrets: secrets}
}

func (r *redactor) filter(p []byte) []byte {
	if len(r.secrets) == 0 {
		return p
	}
	return r.scan(string(r.held)+string(p), true)
}

func (r *redactor) flush() []byte { return r.scan(string(r.held), false) }

// scan holds back an end of text that could start a secret, if more is to come.
func (r *redactor) scan(text string, more bool) (clean []byte) {
next:
	for text != "" {
		for _, secret := range r.secrets {
			switch {
			case secret[0] != text[0]:
			case strings.HasPrefix(text, secret):
				clean, text = append(clean, redacted...), text[len(secret):]
				continue next
			case more && strings.HasPrefix(secret, text):
				break next
			}
		}
		clean, text = append(clean, text[0]), text[1:]
	}
	r.held = []byte(text)
	return clean
}
