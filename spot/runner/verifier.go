package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// verify returns a controller for a valid job, or the reason why it cannot
// run. It launches nothing, and commits nothing to the state.
func (r *Runner) verify(ctx context.Context, job Job) (*controller, error) {
	c := &controller{
		opts: r.opts, store: r.store, job: job, inbox: make(chan func(), 256),
		warned: map[string]time.Time{}, lookups: 8, transfers: 8,
	}
	var err error
	if c.files, err = job.listFiles(r.state, r.opts.Output, r.opts.Bucket); err != nil {
		return nil, err
	}
	if err := r.openLedger(ctx, c); err != nil {
		return nil, err
	}
	if err := errors.Join(c.claimOutput(), c.loadEstimates(ctx)); err != nil {
		return nil, err
	}
	if c.site, err = r.openSite(ctx, c.record); err != nil {
		return nil, err
	}
	c.record.ProviderURLs = r.providerURLs(c.record)
	for _, check := range []func(context.Context) error{c.checkSite, c.prepare, c.checkMarkets, c.setUpPlanner} {
		if err := check(ctx); err != nil {
			c.site.close()
			return nil, err
		}
	}
	return c, nil
}

// openLedger gives c the ledger of the job that it resumes, or a new one.
func (r *Runner) openLedger(ctx context.Context, c *controller) error {
	fingerprint, err := c.fingerprint()
	if err != nil {
		return err
	}
	bucket, err := bucketLocation(r.opts.Bucket)
	if err != nil {
		return err
	}
	jobs, err := r.allJobs(ctx)
	if err != nil {
		return err
	}
	record := &jobRecord{ID: store.NewID(), Name: c.job.Name, Fingerprint: fingerprint, Bucket: bucket}
	var last *jobRecord
	for _, job := range jobs {
		if record.Serial = job.Serial + 1; job.Name == c.job.Name {
			last = job
		}
	}
	if last != nil {
		if c.earlier, err = loadLedger(ctx, r.store, last); err != nil {
			return err
		}
		switch sameBucket := bucket == "" || bucket == last.Bucket; {
		case last.Fingerprint == fingerprint && sameBucket:
			c.ledger, c.earlier = c.earlier, nil
			return nil
		case !last.State.finished():
			return fmt.Errorf("%w: the state has an unfinished job %q with other commands, files, tasks or bucket; cancel it or choose another name", ErrInvalid, last.Name)
		}
	}
	c.ledger, c.fresh = &ledger{record: record}, true
	for i, spec := range c.job.tasks() {
		c.tasks = append(c.tasks, &task{taskRecord: &taskRecord{Index: i, Name: spec.Name, State: TaskWaiting}})
	}
	return nil
}

// fingerprint covers what decides a job's outputs. Estimates, resources and limits may change between runs.
func (c *controller) fingerprint() (string, error) {
	type identity struct {
		Name, Image    string
		Needs, Command []string          `json:",omitempty"`
		Env            map[string]string `json:",omitempty"`
	}
	hash := sha256.New()
	tasks := c.job.tasks()
	fmt.Fprintln(hash, len(tasks))
	for _, t := range tasks[:max(len(c.job.Graph), 1)] { // a bag's tasks are all alike
		if err := json.NewEncoder(hash).Encode(identity{t.Name, t.Image, t.Needs, t.Command, t.Env}); err != nil {
			return "", err
		}
	}
	for _, file := range c.files {
		content := sha256.New()
		if err := file.writeContent(content); err != nil {
			return "", badField("files", "%v", err)
		}
		fmt.Fprintf(hash, "%q %x\n", filepath.ToSlash(file.name), content.Sum(nil))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

var secretParameter = regexp.MustCompile(`(?i)^sig$|signature|token|secret|password|^(account|access)_?key`)

// bucketLocation makes a folder absolute, and refuses a URL that would carry a secret into user-data.
func bucketLocation(location string) (string, error) {
	if location == "" {
		return "", nil
	} else if !strings.Contains(location, "://") {
		return filepath.Abs(location)
	}
	u, err := url.Parse(location)
	if err != nil {
		return "", fmt.Errorf("%w: bucket: %w", ErrInvalid, errors.Unwrap(err))
	}
	secret := u.User != nil
	for key := range u.Query() {
		secret = secret || secretParameter.MatchString(key)
	}
	if secret {
		return "", fmt.Errorf("%w: bucket: the URL holds credentials, and would be stored in each instance's user-data", ErrInvalid)
	}
	return location, nil
}

// checkSite tries the credentials and the bucket, and finds the agents.
func (c *controller) checkSite(ctx context.Context) (err error) {
	for _, in := range c.active {
		if name := in.Spec.Market.Provider; c.site.provider(name) == nil {
			return fmt.Errorf("%w: the job still has instances on the provider %q; include it, or cancel the job", ErrInvalid, name)
		}
	}
	if i := slices.IndexFunc(c.site.providers, link.NeedsAgent); i >= 0 {
		if c.record.Bucket == "" {
			return fmt.Errorf("%w: the provider %q needs a bucket that its instances can reach", ErrInvalid, c.site.providers[i].Name())
		}
		if c.agentFiles, err = link.FindAgents(c.opts.Agents); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	if !c.fresh {
		return nil // it has passed once, and instances that run must be adopted whatever fails just now
	}
	for _, p := range c.site.providers {
		if _, err := p.List(ctx, c.tags()); err != nil && !errors.Is(err, drivers.ErrThrottled) {
			return fmt.Errorf("provider %s: %w", p.Name(), err)
		}
	}
	key := c.record.prefix() + "probe"
	if err = c.site.bucket.WriteAll(ctx, key, nil, nil); err == nil {
		_, err = c.site.bucket.ReadAll(ctx, key)
		err = errors.Join(err, c.site.bucket.Delete(ctx, key))
	}
	if err != nil {
		return fmt.Errorf("trying the bucket: %w", err)
	}
	return nil
}

// prepare joins the job to its ledger, and reopens what had failed.
func (c *controller) prepare(context.Context) error {
	if c.now = c.site.now(); c.fresh || c.record.State == JobCancelled || c.record.State == JobFailed {
		c.record.SubmittedAt = c.now
	}
	if c.earlier != nil {
		c.advise("the job's commands, files, tasks or bucket have changed, so every task runs afresh")
	}
	byName := map[string]*task{}
	for _, t := range c.tasks {
		byName[t.Name] = t
	}
	guessed := 0
	for i, spec := range c.job.tasks() {
		t := c.tasks[i]
		t.spec, t.submission.first = spec, len(t.attempts)-t.openAttempts()
		for _, need := range spec.Needs {
			if !slices.Contains(t.needs, byName[need]) {
				t.needs = append(t.needs, byName[need])
			}
		}
		if c.record.State.finished() && t.State != TaskSucceeded {
			t.State, t.Failures, t.Error = TaskWaiting, 0, ""
		}
		if t.Estimate == 0 || spec.Work > 0 {
			var known bool
			if t.Estimate, known = c.estimate(t); !known && c.job.Deadline > 0 {
				return badField("work", "task %s has none, nor any earlier run like it, and a deadline needs an estimate", t.Name)
			} else if !known && spec.CheckpointMode != ModeNone {
				guessed++
			}
		}
		c.updateState(t)
	}
	if c.adviseOnFiles(); guessed > 0 {
		c.advise("%d tasks have no work estimate and no similar earlier run; assuming %v", guessed, unknownWork)
	}
	return nil
}

// checkMarkets loads what is known of the markets, and sees that each task has somewhere to run.
func (c *controller) checkMarkets(ctx context.Context) (err error) {
	c.markets = &markets{
		estimator: c.opts.Estimator, offers: map[offerKey][]drivers.Offer{},
		prices: map[spot.Market][]spot.PricePoint{}, historyTo: map[spot.Market]time.Time{},
	}
	if c.markets.estimator == nil {
		if c.markets.estimator, err = spot.NewModel(spot.ModelOptions{}); err != nil {
			return err
		}
	}
	cases, err := caseTable.All(ctx, c.store, stateScope)
	if err != nil {
		return err
	}
	slices.SortFunc(cases, func(a, b *caseRecord) int { return a.Lifetime.Start.Compare(b.Lifetime.Start) })
	for _, known := range cases {
		c.markets.estimator.Retain(known.Market, known.Lifetime)
	}
	s := c.survey(ctx, c.brief())
	c.now = c.site.now() // or the prices just read would lie in the future
	c.warn("reading market history", errors.Join(s.historyErr, c.markets.learn(s)))
	if c.warn("reading prices", s.offersErr); len(c.active) > 0 {
		return nil
	}
	for _, need := range c.needs() {
		if err := c.checkOffers(need); err != nil {
			return cmp.Or(s.offersErr, err)
		}
	}
	return nil
}

func (c *controller) checkOffers(need drivers.Resources) error {
	offers := c.offers(need)
	asSpot := slices.ContainsFunc(offers, func(o drivers.Offer) bool { return o.SpotPrice > 0 })
	onDemand := slices.ContainsFunc(offers, func(o drivers.Offer) bool { return o.OnDemandPrice > 0 })
	switch {
	case !asSpot && !onDemand:
		return badField("resources", "no provider offers an instance with %+v for which there is an agent", need)
	case !onDemand && (c.job.Deadline > 0 || c.job.OnDemand):
		return badField("resources", "no provider offers an on-demand instance with %+v", need)
	case !asSpot && c.job.Deadline == 0 && !c.job.OnDemand:
		return badField("resources", "no provider offers a spot instance with %+v; set on_demand or a deadline", need)
	}
	return nil
}

// submit uploads what instances will need, and records the job as running.
func (c *controller) submit(ctx context.Context) (err error) {
	if c.agents, err = link.PublishAgents(ctx, c.site.bucket, c.agentFiles); err != nil {
		return err
	}
	if len(c.files) > 0 && c.record.Files == "" {
		if c.record.Files, err = uploadFiles(ctx, c.site.checkpoints, c.record.prefix()+"files/", c.files); err != nil {
			return fmt.Errorf("uploading the job's files: %w", err)
		}
	}
	if c.metrics, err = newMetrics(c.opts.MeterProvider); err != nil {
		return err
	}
	if err := c.setAside(); err != nil {
		return err
	}
	if c.record.State != JobSucceeded {
		c.record.Reason = ""
	}
	c.record.State, c.reported = JobRunning, c.summary()
	c.saveJob()
	cancelTable.Delete(&c.batch, c.record.ID, c.record.ID)
	return c.store.Commit(ctx, &c.batch, c.lock)
}
