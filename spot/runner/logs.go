package runner

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/link"
)

// LogOptions choose the output that Logs copies.
type LogOptions struct {
	// Task is a task's name or index; "" is every task.
	Task string
	// Follow goes on until the job is no longer running.
	Follow bool
}

// Logs copies what a job's commands wrote to standard output and error, with a
// heading before each attempt's. An empty name is the latest job.
func (r *Runner) Logs(ctx context.Context, name string, w io.Writer, opts LogOptions) error {
	job, err := r.findJob(ctx, name)
	if err != nil {
		return err
	}
	var s site
	if err := r.openBucket(ctx, &s, job); err != nil {
		return err
	}
	defer s.close()
	out, copied, complete := &headedWriter{w: w}, map[string]string{}, map[string]bool{}
	for {
		l, err := loadLedger(ctx, r.store, job)
		if err != nil {
			return err
		}
		tasks := slices.DeleteFunc(l.tasks, func(t *task) bool { return opts.Task != "" && t.Name != opts.Task })
		if len(tasks) == 0 {
			return fmt.Errorf("%w: job %q has no task %q", ErrNoJob, job.Name, opts.Task)
		}
		for _, t := range tasks {
			for _, a := range t.attempts {
				if complete[a.ID] {
					continue
				}
				out.next, complete[a.ID] = fmt.Sprintf("== task %s, attempt %d ==\n", t.Name, a.Number), a.Over
				if copied[a.ID], err = link.CopyLog(ctx, s.bucket, job.attemptPrefix(a.ID), copied[a.ID], out); err != nil {
					return err
				}
			}
		}
		if !opts.Follow || job.State != JobRunning || !sleep(ctx, time.Second) {
			return ctx.Err()
		}
		if job, err = r.findJob(ctx, job.Name); err != nil {
			return err
		}
	}
}

// A headedWriter puts a heading, on a line of its own, before output whose heading differs from the last.
type headedWriter struct {
	w          io.Writer
	last, next string
	midLine    bool
}

func (h *headedWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if heading := h.next; heading != h.last {
		if h.last = heading; h.midLine {
			heading = "\n" + heading
		}
		if _, err := io.WriteString(h.w, heading); err != nil {
			return 0, err
		}
	}
	h.midLine = p[len(p)-1] != '\n'
	return h.w.Write(p)
}
