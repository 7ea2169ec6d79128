package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/shell"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// GCOptions say what GC removes beside orphaned instances.
type GCOptions struct {
	// Data also deletes finished jobs: their records, and their logs,
	// checkpoints and results in the bucket. Output folders stay, and so does
	// what an unfinished job has taken over or has as data.
	Data bool
	// DryRun reports, and removes nothing.
	DryRun bool
}

// A GCReport lists what GC removed.
type GCReport struct {
	Instances []drivers.Instance `json:"instances"`
	Jobs      []string           `json:"jobs"`
	// Unattended names the jobs whose controller has died. Their instances
	// are left for Run to adopt or Cancel to end.
	Unattended []string `json:"unattended"`
}

// GC terminates the instances that carry this state's tag and that no job is
// using. It touches no other instance. It returns ErrLocked while a controller
// runs, which ends such instances itself.
func (r *Runner) GC(ctx context.Context, opts GCOptions) (GCReport, error) {
	c := &collector{
		Runner: r, GCOptions: opts, sites: map[string]*shell.Site{}, data: map[string][]string{},
		report: GCReport{Instances: []drivers.Instance{}, Jobs: []string{}, Unattended: []string{}},
	}
	lock, err := r.store.Lock(ctx, store.LockOptions{Lease: r.opts.Lease, Patient: true, Errand: true})
	if err != nil {
		return c.report, err
	}
	defer r.release(lock)
	defer c.close()
	c.lock = lock
	err = c.collect(ctx)
	return c.report, err
}

type collector struct {
	*Runner
	GCOptions
	lock     *store.Lock
	report   GCReport
	sites    map[string]*shell.Site
	reserved map[string]string
	data     map[string][]string // by job, the keys of its data
}

func (c *collector) close() {
	for _, site := range c.sites {
		if site != nil {
			site.Close()
		}
	}
}

// collect goes on after trouble with one job or provider.
func (c *collector) collect(ctx context.Context) error {
	backlog, err := core.LoadBacklog(ctx, c.store)
	if err != nil {
		return err
	}
	c.reserved = backlog.Reserved
	requests, err := core.Requests.Intact(ctx, c.store, core.StateScope)
	if err != nil {
		return err
	}
	slices.SortFunc(requests, func(a, b *core.Request) int { return a.Serial - b.Serial })
	if len(requests) == 0 && !store.IsPostgres(c.state) {
		_, err = c.sweptSite(ctx, core.SiteAddress{}) // the given providers are still worth a look
	}
	for _, request := range requests {
		err = errors.Join(err, c.collectJob(ctx, request))
	}
	return err
}

func (c *collector) collectJob(ctx context.Context, request *core.Request) error {
	job, jobErr := core.Jobs.Get(ctx, c.store, core.StateScope, request.ID)
	if request.Standing(job) == core.JobRunning {
		c.report.Unattended = append(c.report.Unattended, request.Name)
	}
	site, err := c.sweptSite(ctx, request.Site)
	if err != nil || site == nil || !c.Data || !deletable(request, job) {
		return errors.Join(jobErr, err)
	}
	if needed, err := borrowed(ctx, c.store, request); needed || err != nil {
		return err
	}
	c.report.Jobs = append(c.report.Jobs, request.Name)
	if c.DryRun {
		return nil
	}
	return c.deleteJob(ctx, site, request, job)
}

func deletable(request *core.Request, job *core.JobRecord) bool {
	return job != nil && job.State.Finished() && job.Revision == request.Revision
}

// sweptSite opens and sweeps a site the first time. It returns nil for one that has failed before.
func (c *collector) sweptSite(ctx context.Context, had core.SiteAddress) (*shell.Site, error) {
	address := c.withProviders(had)
	if site, known := c.sites[address.Key()]; known {
		return site, nil
	}
	site, err := c.openSite(ctx, address)
	c.sites[address.Key()] = site
	if err != nil {
		return nil, err
	}
	// A controller that has taken the state over may own what is not reserved.
	if err := c.store.Commit(ctx, &record.Batch{}, c.lock); err != nil {
		return nil, err
	}
	orphans, err := site.SweepOnce(ctx, map[string]string{core.StateTag: c.store.ID}, func(in drivers.Instance) bool {
		seen := slices.ContainsFunc(c.report.Instances, func(other drivers.Instance) bool { return other.ID == in.ID })
		return c.reserved[in.LaunchID] == "" && !seen
	}, c.DryRun)
	c.report.Instances = append(c.report.Instances, orphans...)
	return site, err
}

// deleteJob first frees the job's name, so that nobody resumes a job whose data is going.
func (c *collector) deleteJob(ctx context.Context, site *shell.Site, request *core.Request, job *core.JobRecord) error {
	err := c.store.Update(ctx, func(now record.Reader, b *record.Batch) error {
		latest, err := core.Requests.Get(ctx, now, core.StateScope, request.ID)
		if err != nil || latest == nil || !deletable(latest, job) {
			return errors.Join(err, errRaced)
		}
		if needed, err := borrowed(ctx, now, request); needed || err != nil {
			return errors.Join(err, errRaced)
		}
		named, err := store.Names.Get(ctx, now, core.StateScope, request.Name)
		if named != nil && named.Job == request.ID {
			store.Names.Delete(b, core.StateScope, request.Name)
		}
		return err
	})
	if err != nil {
		return err
	}
	// An instance keeps the prefix of the job that launched it, even once it serves another.
	var inUse []string
	for launchID := range c.reserved {
		inUse = append(inUse, core.InstancePrefix(request.ID, launchID))
	}
	if err := artifact.DeleteExcept(ctx, site.Bucket, core.JobPrefix(request.ID), inUse); err != nil {
		return err
	}
	if err := c.deleteData(ctx, site.Bucket, request); err != nil {
		return err
	}
	b := record.Batch{Dropped: []string{request.ID}}
	core.Requests.Delete(&b, core.StateScope, request.ID)
	core.Jobs.Delete(&b, core.StateScope, request.ID)
	return c.store.Commit(ctx, &b, c.lock)
}
