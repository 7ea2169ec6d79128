package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/runner/internal/shell"
)

// A host is the Runner as its controller sees it.
type host struct {
	*Runner
	// cancelling is for Cancel, in which the Runner's providers replace the job's.
	cancelling bool
}

func (h host) Estimator(lifetimes []*core.LifetimeRecord) (spot.Estimator, error) {
	return h.estimator(lifetimes)
}

// estimator returns Options.Estimator, or a new model, once it knows the lifetimes.
func (r *Runner) estimator(lifetimes []*core.LifetimeRecord) (spot.Estimator, error) {
	estimator := r.opts.Estimator
	if estimator == nil {
		model, err := spot.NewModel(spot.ModelOptions{})
		if err != nil {
			return nil, err
		}
		estimator = model
	}
	for _, known := range core.OldestFirst(lifetimes) {
		if r.opts.Estimator == nil || r.teach(known.ID) {
			estimator.Retain(known.Market, known.Lifetime)
		}
	}
	return estimator, nil
}

// teach notes that Options.Estimator is told a lifetime, and reports whether that is for the first time.
func (r *Runner) teach(launchID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := !r.taught[launchID]
	r.taught[launchID] = true
	return first
}

func (h host) Learned(launchID string) {
	if h.opts.Estimator != nil {
		h.teach(launchID)
	}
}

func (h host) OpenSite(ctx context.Context, request *core.Request) (*shell.Site, error) {
	// Format 1 did not name the providers that were given as values.
	if h.cancelling || len(request.Site.ProviderURLs)+len(request.Site.Providers) == 0 {
		return h.openSite(ctx, h.withProviders(request.Site))
	}
	return h.openSite(ctx, request.Site)
}

func (h host) Spec(ctx context.Context, request *core.Request) (core.Spec, error) {
	d, err := loadDefinition(ctx, h.store, request)
	has := h.inMemory()
	lacks := slices.DeleteFunc(slices.Clone(request.InMemory), func(name string) bool { return slices.Contains(has, name) })
	switch {
	case errors.Is(err, errNoDefinition) && request.Want == core.WantCancel:
		d = &definition{Job: Job{Tasks: request.Tasks}} // ending it takes only its records
	case errors.Is(err, errNoDefinition):
		return core.Spec{}, fmt.Errorf("%w: %w", shell.ErrCannotRun, errNoDefinition)
	case err != nil:
		return core.Spec{}, err
	case len(lacks) > 0 && request.Want == core.WantRun:
		return core.Spec{}, fmt.Errorf("%w: it was submitted with the options %s", shell.ErrCannotRun, strings.Join(lacks, ", "))
	}
	spec, err := h.compile(*d)
	if err != nil {
		return spec, fmt.Errorf("%w: %w", shell.ErrCannotRun, err)
	}
	return spec, nil
}

func (h host) Delivers(request *core.Request) bool {
	return request.Output != "" && (request.Host == "" || request.Host == h.host())
}

func (h host) Upload(ctx context.Context, site *shell.Site, id string, withFiles bool) error {
	job, err := core.LoadHeader(ctx, h.store, id)
	if err != nil {
		return err
	}
	if !withFiles {
		_, err := link.PublishAgents(ctx, site.Bucket, job.Request.AgentFiles)
		return err
	}
	d, err := loadDefinition(ctx, h.store, job.Request)
	if err != nil {
		return err
	}
	files, digest, err := h.listFiles(d.Job, job.Request.Output, job.Request.Site.Bucket)
	var fingerprint string
	if err == nil {
		fingerprint, err = d.Job.fingerprint(digest, d.Data)
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), ErrInvalid.Error()+": ")) // the job is not at fault
	} else if fingerprint != job.Request.Fingerprint {
		return errors.New("the files have changed since the job was submitted")
	}
	_, err = artifact.UploadFiles(ctx, site.Checkpoints, filesPrefix(id), files)
	return err
}

func (h host) Publish(ctx context.Context, u core.Update) {
	h.mu.Lock()
	w, serving := h.watches[u.ID], h.serving > 0
	h.mu.Unlock()
	if len(u.Events.Events) > 0 && (w != nil || serving) {
		h.publish(ctx, w, u.Name, u.Events)
	}
	if u.Ended && w != nil {
		h.signal(w, u.Cause, nil)
		h.forget(w)
	}
}

func (h host) Blocked(id string, why error) {
	h.opts.Logger.Warn("passing over a job", "job", id, "error", why)
	h.mu.Lock()
	w := h.watches[id]
	h.mu.Unlock()
	if w != nil {
		h.signal(w, nil, why)
	}
}
