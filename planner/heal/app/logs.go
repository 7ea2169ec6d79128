package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
)

// LogOptions say which output Manager.Logs copies.
type LogOptions struct {
	// Component is empty for all. Each line then begins with its component's name.
	Component string
	// Follow goes on with new output until the context ends.
	Follow bool
}

// A logSource copies the output of one program.
type logSource struct {
	name string
	copy func(ctx context.Context, follow bool, w io.Writer) error
}

// Logs copies what a deployed application's components have written, oldest first for each.
func (m *Manager) Logs(ctx context.Context, name string, w io.Writer, opts LogOptions) error {
	stored, err := m.load(name)
	if err == nil && opts.Component != "" {
		err = stored.has(opts.Component)
	}
	if err != nil {
		return err
	}
	d, err := m.connectEach(ctx, stored)
	if d == nil {
		return err
	}
	defer d.Close()
	var sources []logSource
	for _, c := range stored.Components {
		if opts.Component == "" || opts.Component == c.Name {
			sources = append(sources, d.logSources(c)...)
		}
	}
	if opts.Component != "" && len(sources) == 1 {
		return sources[0].copy(ctx, opts.Follow, w)
	}
	width := 0
	for _, source := range sources {
		width = max(width, len(source.name))
	}
	var shared sync.Mutex
	var copying sync.WaitGroup
	failures := make([]error, len(sources))
	for i, source := range sources {
		copying.Go(func() {
			lines := &lineWriter{w: w, shared: &shared, prefix: fmt.Sprintf("%-*s | ", width, source.name)}
			if err := errors.Join(source.copy(ctx, opts.Follow, lines), lines.flush()); err != nil {
				failures[i] = fmt.Errorf("%s: %w", source.name, err)
			}
		})
		if !opts.Follow {
			copying.Wait()
		}
	}
	copying.Wait()
	return errors.Join(failures...)
}

func (d *Deployment) logSources(c Component) (sources []logSource) {
	for i, dir := range replicaDirs(componentDir(d.dir, c.Name), c) {
		source := logSource{name: c.Name}
		if i > 0 {
			source.name = fmt.Sprintf("%s-%d", c.Name, i+1)
		}
		log := logfile.NewReader(filepath.Join(dir, logfile.Name))
		source.copy = func(ctx context.Context, follow bool, w io.Writer) error { return d.copyLog(ctx, c, log, follow, w) }
		sources = append(sources, source)
	}
	return sources
}

// copyLog copies a component's log file and then, where that holds only earlier runs, the output of the present one.
func (d *Deployment) copyLog(ctx context.Context, c Component, file io.Reader, follow bool, w io.Writer) error {
	more := func() error {
		_, err := io.Copy(w, file)
		return err
	}
	if err := more(); err != nil {
		return err
	}
	switch host := d.instanceOf(c); {
	case c.Location == Container:
		return d.containers[c.Name].Logs(ctx, follow, w)
	case host != nil:
		guest, cursor := "", map[string]string{}
		if c.scripted() {
			guest = c.Name
		}
		more = func() error { return host.CopyLogs(ctx, guest, cursor, w) }
	case isElsewhere(c) && !d.manager.onInstance(c):
		_, err := fmt.Fprintln(w, "its output stays with", c.Location)
		return err
	}
	interval := folderPoll
	if isElsewhere(c) {
		interval = 2 * time.Second // requests to a bucket cost money
	}
	for {
		if err := more(); err != nil || !follow {
			return err
		}
		if err := retry.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// rotateLogs returns the first error.
func (d *Deployment) rotateLogs() (first error) {
	for _, c := range d.stored.Components {
		for _, dir := range replicaDirs(componentDir(d.dir, c.Name), c) {
			if err := logfile.Rotate(filepath.Join(dir, logfile.Name)); first == nil {
				first = err
			}
		}
	}
	return first
}

// A lineWriter writes whole lines, each after a prefix, to a writer that it shares.
type lineWriter struct {
	w       io.Writer
	shared  *sync.Mutex
	prefix  string
	partial []byte
}

func (l *lineWriter) Write(p []byte) (int, error) {
	const longest = 1 << 20
	l.partial = append(l.partial, p...)
	if len(l.partial) > longest && !bytes.Contains(p, []byte("\n")) {
		l.partial = append(l.partial, '\n')
	}
	whole := bytes.LastIndexByte(l.partial, '\n') + 1
	var out []byte
	for line := range bytes.Lines(l.partial[:whole]) {
		out = append(append(out, l.prefix...), line...)
	}
	l.partial = l.partial[whole:]
	l.shared.Lock()
	defer l.shared.Unlock()
	_, err := l.w.Write(out)
	return len(p), err
}

func (l *lineWriter) flush() (err error) {
	if len(l.partial) > 0 {
		_, err = l.Write([]byte("\n"))
	}
	return err
}
