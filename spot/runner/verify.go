package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/shell"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// A submission is a job on its way into the state.
type submission struct {
	*Runner
	view record.Reader
	// latest is the job that has the name so far, if any. It is either resumed or succeeded by a fresh one.
	latest     core.Stored
	fresh      bool
	request    *core.Request
	definition definition
	files      []artifact.File
	site       *shell.Site

	reuse, keepCheckpoints bool
	legacy                 legacy
}

// verify returns the submission of a valid job, or the reason why it cannot
// run. It launches nothing, and commits nothing to the state.
func (r *Runner) verify(ctx context.Context, job Job, opts JobOptions) (s *submission, err error) {
	s = &submission{Runner: r, keepCheckpoints: opts.KeepCheckpoints || r.opts.KeepCheckpoints}
	s.reuse = opts.Reuse || r.opts.Reuse || s.keepCheckpoints
	output := cmp.Or(opts.Output, r.opts.Output)
	if s.view, err = r.store.View(ctx); err != nil {
		return nil, err
	}
	if job.Dir, err = filepath.Abs(job.Dir); err != nil {
		return nil, err
	}
	if err := s.identify(ctx, job, output); err != nil {
		return nil, err
	}
	if err := s.claimOutput(ctx, output); err != nil {
		return nil, fmt.Errorf("%w: output: %w", ErrInvalid, err)
	}
	if s.site, err = r.openSite(ctx, s.request.Site); err != nil {
		return nil, err
	}
	if err := s.checkSite(ctx); err != nil {
		s.site.Close()
		return nil, err
	}
	if s.fresh || s.standing() == core.JobCancelled || s.standing() == core.JobFailed {
		s.request.SubmittedAt = s.site.Now().Market
	}
	s.request.Advice = append(s.request.Advice, slices.Concat(job.adviceOnFiles(s.files), job.adviceOnModeProcess())...)
	return s, nil
}

func (s *submission) standing() core.JobState { return s.latest.Request.Standing(s.latest.Job) }

// listFiles leaves out the folders that running the job writes to.
func (r *Runner) listFiles(job Job, output, bucket string) (files []artifact.File, digest []byte, err error) {
	excluded, err := artifact.ReadExclusions(job.Dir, job.Exclude)
	if err != nil {
		return nil, nil, badField("exclude", "%v", err)
	}
	if files, err = excluded.ListFiles(job.Dir, job.Files, r.state, output, bucket); err == nil {
		digest, err = artifact.Digest(files)
	}
	if err != nil {
		return nil, nil, badField("files", "%v", err)
	}
	if job.StartFrom != "" {
		start, err := artifact.DigestFetched(job.startFolder())
		if err != nil {
			return nil, nil, badField("start_from", "%v", err)
		}
		digest = slices.Concat(digest, []byte("start_from\n"), start)
	}
	return files, digest, nil
}

// identify finds the job that the submission resumes, or begins a fresh one.
func (s *submission) identify(ctx context.Context, job Job, output string) error {
	bucket, err := bucketLocation(s.opts.Bucket)
	if err != nil {
		return err
	}
	stored, err := s.loadLatest(ctx, job.Name)
	if err != nil {
		return err
	}
	var digest []byte
	if s.files, digest, err = s.listFiles(job, output, bucket); err != nil {
		return err
	}
	data, err := s.listData(ctx, job, s.state, output, bucket)
	if err != nil {
		return err
	}
	fingerprint, err := stored.without(job).fingerprint(digest, data)
	if err != nil {
		return err
	}
	last, files := s.latest.Request, newInventory(s.files, digest)
	// The fingerprint leaves out the files' modes.
	sameModes := stored.Inventory == nil || maps.Equal(stored.Inventory.Files, files.Files)
	s.fresh = last == nil || last.Fingerprint != fingerprint || !sameModes || bucket != "" && bucket != last.Site.Bucket
	if s.fresh {
		s.request, s.definition = &core.Request{ID: store.NewID(), Name: job.Name, Site: core.SiteAddress{Bucket: bucket}}, definition{Job: job}
		if last != nil && s.reuse { // what it keeps is in the bucket that it had
			s.request.Site = last.Site
			s.request.Site.Bucket = cmp.Or(bucket, last.Site.Bucket)
		}
		if fingerprint, err = job.fingerprint(digest, data); err != nil {
			return err
		}
	} else {
		s.request, s.definition = new(*last), definition{Job: stored.without(job), Added: stored.Added}
		s.request.Advice = nil
		if s.standing().Finished() {
			s.request.RetryRun = last.Run + 1
		}
	}
	s.definition.Data, s.definition.Inventory = data, files
	r := s.request
	r.Run++
	r.Fingerprint, r.Want, r.Enforced = fingerprint, core.WantRun, false
	r.Site, r.InMemory = s.withProviders(r.Site), s.inMemory()
	r.Tasks, err = s.definition.len()
	if err != nil || !s.fresh || last == nil {
		return err
	}
	return s.succeed(stored, bucket == "" || bucket == last.Site.Bucket)
}

func (s *submission) loadLatest(ctx context.Context, name string) (stored definition, err error) {
	named, err := store.Names.Get(ctx, s.view, core.StateScope, name)
	if named == nil {
		return stored, err
	}
	if s.latest, err = core.LoadHeader(ctx, s.view, named.Job); err != nil {
		return stored, err
	}
	if err := s.latest.LoadBody(ctx, s.view); err != nil {
		return stored, err
	}
	if d, _ := definitions.Get(ctx, s.view, named.Job, core.Singleton); d != nil { // this submission replaces a damaged one
		stored = *d
	}
	return stored, nil
}

// inMemory names the options that decide how a job runs and that cannot be stored, other than Providers.
func (r *Runner) inMemory() (names []string) {
	o := r.opts
	for name, set := range map[string]bool{
		"BucketClient": o.BucketClient != nil, "Estimator": o.Estimator != nil, "DeadlinePolicy": o.DeadlinePolicy != nil,
		"CheckpointPolicy": o.CheckpointPolicy != nil, "ReplicationPolicy": o.ReplicationPolicy != nil, "Risk": o.Risk != nil,
	} {
		if set {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// host names this machine, if the state can be shared with others.
func (r *Runner) host() string {
	if !store.IsPostgres(r.state) {
		return ""
	}
	name, _ := os.Hostname()
	return name
}

// checkSite tries the credentials and the bucket, and finds the agents.
func (s *submission) checkSite(ctx context.Context) (err error) {
	if err := s.site.Covers(s.latest.Leases); err != nil && !s.fresh {
		return fmt.Errorf("%w: %w; include it, or cancel the job", ErrInvalid, err)
	}
	s.request.AgentFiles, s.request.Agents = nil, nil
	i := slices.IndexFunc(s.site.Drivers, link.NeedsAgent)
	if i >= 0 && s.request.Site.Bucket == "" {
		return fmt.Errorf("%w: the provider %q needs a bucket that its instances can reach", ErrInvalid, s.site.Drivers[i].Name())
	}
	if err := s.trySite(ctx); err != nil || i < 0 {
		return err
	}
	if s.request.AgentFiles, err = s.findAgents(ctx, s.definition.Job); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	s.request.Agents = map[string]drivers.AgentBinary{}
	for arch := range s.request.AgentFiles {
		s.request.Agents[arch] = drivers.AgentBinary{} // until it is uploaded
	}
	return nil
}

func (s *submission) trySite(ctx context.Context) error {
	if !s.fresh {
		return nil // it has passed once, and instances that run must be adopted whatever fails just now
	}
	for _, p := range s.site.Drivers {
		_, err := p.List(ctx, map[string]string{core.StateTag: s.store.ID, core.JobTag: s.request.ID})
		if err != nil && !errors.Is(err, drivers.ErrThrottled) {
			return fmt.Errorf("provider %s: %w", p.Name(), err)
		}
	}
	if err := artifact.Probe(ctx, s.site.Bucket, core.JobPrefix(s.request.ID)); err != nil {
		return fmt.Errorf("trying the bucket: %w", err)
	}
	return nil
}

// draft plans the job as a controller would, and sees that each task has somewhere to run.
// Only a forecast needs the markets' past.
func (s *submission) draft(ctx context.Context, forecast bool) (*core.Draft, error) {
	spec, err := s.compile(s.definition)
	if err != nil {
		return nil, err
	}
	config := core.Config{State: s.store.ID, Random: rand.New(rand.NewPCG(0, 0))}
	if forecast {
		if config.Memory, err = core.LoadMemory(ctx, s.view); err == nil {
			config.Estimator, err = s.estimator(config.Memory.Lifetimes)
		}
	} else if config.Memory.PastRuns, err = s.pastRuns(ctx, spec); err == nil {
		config.Estimator, err = spot.NewModel(spot.ModelOptions{})
	}
	if err != nil {
		return nil, err
	}
	loaded := core.Loaded{Stored: core.Stored{Request: s.request, Tasks: s.legacy.tasks}, Spec: spec, Profile: s.site.Profile}
	if !s.fresh {
		loaded.Job, loaded.Tasks, loaded.Leases = s.latest.Job, s.latest.Tasks, s.latest.Leases
	}
	draft, err := core.NewDraft(config, s.site, loaded)
	if err == nil {
		question := draft.Question()
		question.OffersOnly = !forecast
		err = draft.Check(s.site.Ask(ctx, question))
	}
	if refusal, refused := errors.AsType[*core.Refusal](err); refused {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, refusal)
	} else if err != nil {
		return nil, err
	}
	s.request.Advice = append(s.request.Advice, draft.Advice()...)
	return draft, nil
}

// pastRuns reads them only if a check depends on an estimate.
func (s *submission) pastRuns(ctx context.Context, spec core.Spec) ([]*core.PastRun, error) {
	for i := max(spec.Bag-1, 0); i < spec.Len(); i++ {
		if t := spec.Task(i); t.Work == 0 && (spec.Deadline > 0 || t.Orders.Checkpoint.Mode != string(ModeNone)) {
			return core.PastRuns.Intact(ctx, s.view, core.StateScope)
		}
	}
	return nil, nil
}
