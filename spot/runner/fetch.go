package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/shell"
)

// ErrNothingSaved is wrapped by Fetch's error for a task with no result and no checkpoint.
var ErrNothingSaved = errors.New("nothing is saved")

// Fetch writes a task's result, or else its newest intact checkpoint, to the
// folders "checkpoint" and "output" in dir, which must be missing or empty. For
// a task that failed without any checkpoint it writes what that left, up to 1 GiB.
// Where each node has its own checkpoint, rank R's has the same two folders in "node-R".
// It works in any state of the job, with or without a controller. An empty name
// is the latest job, and an empty task is the job's only one.
func (r *Runner) Fetch(ctx context.Context, name, task, dir string) (checkpoint.Info, error) {
	view, job, err := r.find(ctx, name)
	if err != nil {
		return checkpoint.Info{}, err
	}
	if task == "" && job.Request.Tasks > 1 {
		return checkpoint.Info{}, fmt.Errorf("%w: job %q has %d tasks; name one", ErrInvalid, job.Request.Name, job.Request.Tasks)
	}
	if err := checkTaskName(ctx, view, job.Request, task); err != nil {
		return checkpoint.Info{}, err
	}
	if err := artifact.CheckFetchable(dir); err != nil {
		return checkpoint.Info{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	site := &shell.Site{}
	if _, err := r.openBucket(ctx, site, job.Request.Site.Bucket); err != nil {
		return checkpoint.Info{}, err
	}
	defer site.Close()
	f := fetcher{checkpoints: checkpoint.NewStore(site.Bucket), job: job.Request.ID, task: task}
	var tried []string
	damage := fmt.Errorf("%w of task %s yet", ErrNothingSaved, cmp.Or(task, "0"))
	for {
		// A running task's checkpoint can be pruned while it is read, so each try looks afresh.
		manifests, err := f.manifests(ctx, view)
		if err != nil {
			return checkpoint.Info{}, err
		}
		i := slices.IndexFunc(manifests, func(saved core.Saved) bool { return !slices.Contains(tried, saved.Manifest) })
		if i < 0 || len(tried) == maxFetchTries {
			return checkpoint.Info{}, damage
		}
		info, err := artifact.Fetch(ctx, f.checkpoints, manifests[i].Manifest, manifests[i].Parts, dir)
		if !errors.Is(err, checkpoint.ErrCorrupt) {
			return info, err
		}
		tried, damage = append(tried, manifests[i].Manifest), err
		view, _, err = r.reload(ctx, f.job)
		if err != nil {
			return checkpoint.Info{}, err
		}
	}
}

const maxFetchTries = 20

type fetcher struct {
	checkpoints *checkpoint.Store
	job, task   string
}

// manifests lists what the task has saved, best first.
func (f fetcher) manifests(ctx context.Context, view record.Reader) (newest []core.Saved, err error) {
	var t *core.TaskRecord
	err = core.Tasks.Scan(ctx, view, f.job, "", func(row record.Row) error {
		if found, err := core.Tasks.Decode(row); err == nil && (f.task == "" || found.Name == f.task) {
			t = found
		}
		return nil
	})
	if err != nil || t == nil {
		return nil, err
	} else if t.Result != nil {
		return []core.Saved{*t.Result}, nil
	}
	var lastResort []core.Saved
	for _, a := range slices.Backward(t.Attempts) {
		prefix := core.AttemptPrefix(f.job, a.ID)
		if a.Follows() {
			continue
		} else if a.State == core.AttemptOver {
			if a.ExitCode == nil || len(lastResort) > 0 {
				continue
			}
			left, err := f.checkpoints.List(ctx, wire.LeftoverPrefix(prefix))
			if err != nil {
				return nil, err
			} else if len(left) > 0 {
				lastResort = append(lastResort, core.Saved{Manifest: left[0].Key})
			}
			continue
		}
		// No controller may have seen these yet.
		infos, err := f.checkpoints.List(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, info := range slices.Backward(infos) {
			saved := core.Saved{Manifest: info.Key, Work: info.Work}
			if !info.Result {
				saved.Parts = t.Parts(f.job, a, info.Sequence)
			}
			newest = append(newest, saved)
		}
	}
	for _, saved := range t.Lineage {
		if saved.Doubted {
			lastResort = append(lastResort, saved)
		} else {
			newest = append(newest, saved)
		}
	}
	slices.SortStableFunc(newest, func(a, b core.Saved) int { return cmp.Compare(b.Work, a.Work) })
	return append(newest, lastResort...), nil
}
