package runner

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/shell"
)

// LogOptions choose the output that Logs copies.
type LogOptions struct {
	// Task is a task's name or index; "" is every task.
	Task string
	// Follow goes on until the job is no longer running.
	Follow bool
}

// Logs copies what a job's commands wrote to standard output and error, with a
// heading before each attempt's. The logs of failed boots come last, unless a
// task is chosen. An empty name is the latest job.
func (r *Runner) Logs(ctx context.Context, name string, w io.Writer, opts LogOptions) error {
	view, job, err := r.find(ctx, name)
	if err != nil {
		return err
	}
	if err := checkTaskName(ctx, view, job.Request, opts.Task); err != nil {
		return err
	}
	site := &shell.Site{}
	if _, err := r.openBucket(ctx, site, job.Request.Site.Bucket); err != nil {
		return err
	}
	defer site.Close()
	c := logCopier{bucket: site.Bucket, job: job.Request.ID, out: &headedWriter{w: w}, copied: map[string]string{}, complete: map[string]bool{}}
	for {
		err := core.Tasks.Scan(ctx, view, c.job, "", func(row record.Row) error {
			t, err := core.Tasks.Decode(row)
			if err == nil && (opts.Task == "" || t.Name == opts.Task) {
				err = c.copy(ctx, t)
			}
			return err
		})
		if err != nil {
			return err
		}
		if !opts.Follow || job.Request.Standing(job.Job) != core.JobRunning {
			return c.copyBootLogs(ctx, opts)
		}
		if retry.Sleep(ctx, time.Second) != nil {
			return ctx.Err()
		}
		if view, job, err = r.reload(ctx, c.job); err != nil {
			return err
		}
	}
}

func checkTaskName(ctx context.Context, view record.Reader, request *core.Request, name string) error {
	if name == "" {
		return nil
	}
	tasks, err := readTasks(ctx, view, request, nil, 0, request.Tasks)
	if err == nil && !slices.ContainsFunc(tasks, func(t TaskStatus) bool { return t.Name == name }) {
		return fmt.Errorf("%w: job %q has no task %q", ErrNoJob, request.Name, name)
	}
	return err
}

// A logCopier remembers, for each attempt, how far its log has been copied.
type logCopier struct {
	bucket   *blob.Bucket
	job      string
	out      *headedWriter
	copied   map[string]string
	complete map[string]bool
}

func (c *logCopier) copy(ctx context.Context, t *core.TaskRecord) (err error) {
	for _, a := range t.Attempts {
		if c.complete[a.ID] {
			continue
		}
		node := ""
		if a.Node != nil {
			node = fmt.Sprintf(", node %d", a.Node.Rank)
		}
		c.out.next, c.complete[a.ID] = fmt.Sprintf("== task %s, attempt %d%s ==\n", t.Name, a.Number, node), a.State == core.AttemptOver
		if c.copied[a.ID], err = link.CopyLog(ctx, c.bucket, core.AttemptPrefix(c.job, a.ID), c.copied[a.ID], c.out); err != nil {
			return err
		}
	}
	return nil
}

func (c *logCopier) copyBootLogs(ctx context.Context, opts LogOptions) error {
	if opts.Task != "" {
		return ctx.Err()
	}
	instances := path.Dir(path.Clean(core.InstancePrefix(c.job, "any"))) + "/"
	return link.CopyBootLogs(ctx, c.bucket, instances, func(launchID string) io.Writer {
		c.out.next = fmt.Sprintf("== boot of %s ==\n", launchID)
		return c.out
	})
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
		h.last = heading
		if h.midLine {
			heading = "\n" + heading
		}
		if _, err := io.WriteString(h.w, heading); err != nil {
			return 0, err
		}
	}
	h.midLine = p[len(p)-1] != '\n'
	return h.w.Write(p)
}
