package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tenure/tenure/spot/checkpoint"
)

func (c *controller) undelivered(t *task) bool {
	return t.Result != nil && !t.Delivered && c.opts.Output != ""
}

// deliver copies a task's result from the bucket to the output folder.
func (c *controller) deliver(t *task) {
	if !c.undelivered(t) || !t.delivery.due() || c.halting != nil && t.delivery.failures > 0 || !c.transfers.take() {
		return
	}
	manifest, dir := t.Result.Manifest, filepath.Join(c.record.Output, t.Name)
	c.start(&t.delivery, "fetching outputs", func(ctx context.Context) outcome {
		err := fetch(ctx, c.site.checkpoints, manifest, dir)
		return func() error {
			c.transfers.give()
			switch {
			case err == nil:
				t.Delivered = true
			case errors.Is(err, checkpoint.ErrCorrupt):
				t.State, t.Result, t.Failures = TaskWaiting, nil, t.Failures+1
				if t.Failures >= c.job.Limits.failures() {
					t.State, t.Error = TaskFailed, err.Error()
				}
			case t.delivery.failures == 0:
				t.deliveryFailingSince = time.Now()
			case time.Since(t.deliveryFailingSince) > patience:
				c.halt(JobStopped, "the outputs of task "+t.Name+" cannot be fetched", err)
			}
			c.saveTask(t)
			return err
		}
	})
}

// fetch makes dir appear whole or not at all.
func fetch(ctx context.Context, checkpoints *checkpoint.Store, manifest, dir string) error {
	partial := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+".partial")
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o777)); err != nil {
		return err
	}
	if _, err := checkpoints.Restore(ctx, manifest, checkpoint.Dirs{Output: partial}); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// claimOutput sees to it that delivery will replace nothing but this job's own outputs.
func (c *controller) claimOutput() error {
	if c.opts.Output == "" {
		return nil
	}
	output, err := filepath.Abs(c.opts.Output)
	if err != nil {
		return err
	}
	ours := map[string]bool{}
	for _, l := range []*ledger{c.ledger, c.earlier} {
		if l != nil && l.record.Output == output {
			for _, t := range l.tasks {
				ours[t.Name] = true
			}
		}
	}
	for _, t := range c.tasks {
		dir := filepath.Join(output, t.Name)
		entries, err := os.ReadDir(dir)
		missing := errors.Is(err, fs.ErrNotExist)
		if err != nil && !missing {
			return fmt.Errorf("%w: output: %w", ErrInvalid, err)
		}
		if len(entries) > 0 && !ours[t.Name] {
			return fmt.Errorf("%w: output: %s holds files that this job did not put there; move them or choose another folder", ErrInvalid, dir)
		}
		if t.Delivered && (missing || output != c.record.Output) {
			t.Delivered = false
			c.saveTask(t)
		}
	}
	c.record.Output = output
	return nil
}

// setAside moves the outputs of the job that had this one's name, so that they are neither lost nor mixed with the new.
func (c *controller) setAside() error {
	if c.earlier == nil || c.record.Output == "" || c.earlier.record.Output != c.record.Output {
		return nil
	}
	aside, moved := filepath.Join(c.record.Output, ".earlier", strconv.Itoa(c.earlier.record.Serial)+"-"+c.earlier.record.ID), false
	for _, t := range c.earlier.tasks {
		dir := filepath.Join(c.record.Output, t.Name)
		if entries, _ := os.ReadDir(dir); len(entries) == 0 {
			continue
		}
		if err := errors.Join(os.MkdirAll(aside, 0o777), os.Rename(dir, filepath.Join(aside, t.Name))); err != nil {
			return err
		}
		moved = true
	}
	if moved {
		c.advise("the earlier outputs are now in %s", aside)
	}
	return nil
}
