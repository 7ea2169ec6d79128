package container

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// frames reads the output of a container without a terminal, in which each piece has a header.
type frames struct {
	stream io.Reader
	left   int64 // of the present piece
}

func (f *frames) Read(p []byte) (int, error) {
	for f.left == 0 {
		var header struct{ Stream, Length uint32 }
		if err := binary.Read(f.stream, binary.BigEndian, &header); err != nil {
			return 0, err
		}
		f.left = int64(header.Length)
	}
	n, err := io.LimitReader(f.stream, f.left).Read(p)
	f.left -= int64(n)
	return n, err
}

// copyLog writes, one at a time, the lines that a container wrote after a time. It returns the time of the last.
func (e engine) copyLog(ctx context.Context, container inspection, after time.Time, query url.Values, w io.Writer) (time.Time, error) {
	path := fmt.Sprintf("/containers/%s/logs?stdout=1&stderr=1&timestamps=1&since=%d&%s", container.ID, max(after.Unix(), 0), query.Encode())
	body, err := e.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return after, err
	}
	defer body.Close()
	var text io.Reader = body
	if !container.Config.Tty {
		text = &frames{stream: body}
	}
	last, lines := after, bufio.NewReader(text)
	for {
		line, err := lines.ReadBytes('\n')
		stamp, rest, _ := bytes.Cut(line, []byte(" "))
		if written, _ := time.Parse(time.RFC3339Nano, string(stamp)); written.After(after) {
			last = written
			if _, err := w.Write(rest); err != nil {
				return last, err
			}
		}
		if err == io.EOF {
			return last, nil
		} else if err != nil {
			return last, err
		}
	}
}

// lastOutput returns the last lines that a container wrote since it started, if they can be had.
func (e engine) lastOutput(ctx context.Context, container inspection) string {
	started, _ := time.Parse(time.RFC3339Nano, container.State.StartedAt)
	var text strings.Builder
	// A quick program writes before the engine has noted its start.
	_, _ = e.copyLog(ctx, container, started.Add(-time.Second), url.Values{"tail": {"5"}}, &text)
	return text.String()
}

// Logs copies the output that the engine has of the service and, if follow is set, goes on until ctx ends.
func (c *Controller) Logs(ctx context.Context, follow bool, w io.Writer) error {
	if follow {
		return c.follow(ctx, w)
	}
	return c.copyLogs(ctx, nil, w)
}

func (c *Controller) copyLogs(ctx context.Context, query url.Values, w io.Writer) error {
	all, err := c.containers(ctx)
	for _, container := range all {
		if _, failure := c.stack.engine.copyLog(ctx, container, time.Time{}, query, w); !errors.Is(failure, errNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// follow opens a stream for each run of each container, since a stream ends with its run.
func (c *Controller) follow(ctx context.Context, w io.Writer) error {
	type follower struct {
		busy sync.Mutex
		run  string
		last time.Time
	}
	followers := map[string]*follower{}
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := &sharedWriter{w: w, failed: stop}
	for first := true; ; first = false {
		all, err := c.containers(ctx)
		if err != nil && first { // later errors pass, as when a container is being replaced
			return err
		}
		for _, container := range all {
			if followers[container.ID] == nil {
				followers[container.ID] = &follower{}
			}
			f := followers[container.ID]
			if !f.busy.TryLock() {
				continue
			}
			streams.Go(func() {
				defer f.busy.Unlock()
				if container.running() || f.run != container.run() {
					f.run = container.run()
					f.last, _ = c.stack.engine.copyLog(ctx, container, f.last, url.Values{"follow": {"1"}}, out)
				}
			})
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// A sharedWriter takes one write at a time, and reports those that fail.
type sharedWriter struct {
	mu     sync.Mutex
	w      io.Writer
	failed func(error)
}

func (s *sharedWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.w.Write(p)
	if err != nil {
		s.failed(err)
	}
	return n, err
}
