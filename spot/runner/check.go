package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/finding"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/runner/internal/shell"
)

// checkedTypes is how many of the cheapest types are looked at for one with quota.
const checkedTypes = 16

// Check tries what a job needs of its bucket and providers, and launches nothing.
// It goes on after a failure, which is a finding; its error is about the job or
// the state. A job without a command stands for one task of its resources.
func (r *Runner) Check(ctx context.Context, job Job) ([]drivers.Finding, error) {
	job.Name = cmp.Or(job.Name, "check")
	if len(job.Command)+len(job.Graph) == 0 {
		job.Command = []string{"true"}
	}
	if err := job.Validate(); err != nil {
		return nil, err
	}
	address, err := r.addressFor(ctx, job.Name)
	if err != nil {
		return nil, err
	}
	c := &preflight{Runner: r, job: job, site: &shell.Site{}}
	defer c.site.Close()
	c.checkBucket(ctx, address.Bucket)
	providers := slices.Clone(r.opts.Providers)
	for _, providerURL := range address.ProviderURLs {
		opened, err := r.openProviders(ctx, c.site, core.SiteAddress{ProviderURLs: []string{providerURL}}, c.bucketURL)
		if err != nil {
			scheme, _, _ := strings.Cut(providerURL, ":")
			cause := strings.TrimPrefix(err.Error(), ErrInvalid.Error()+": ")
			c.add(scheme, finding.Failed("credentials", cause, "correct the provider's URL, or log in as for the cloud's own command"))
		}
		providers = append(providers, opened...)
	}
	providers = slices.DeleteFunc(providers, func(p drivers.Provider) bool { return !c.checkCredentials(ctx, p) })
	if slices.ContainsFunc(providers, link.NeedsAgent) {
		c.checkAgents(ctx)
		if address.Bucket == "" {
			c.add("", finding.Failed("bucket", "instances cannot reach the one inside the state", "name an s3://, gs:// or azblob:// bucket"))
			c.bucketURL = ""
		}
	}
	for _, p := range providers {
		c.checkLaunches(ctx, p)
	}
	return c.findings, ctx.Err()
}

// addressFor returns the bucket and the providers that running a job of that name would use.
func (r *Runner) addressFor(ctx context.Context, name string) (address core.SiteAddress, err error) {
	s := &submission{Runner: r}
	if s.view, err = r.store.View(ctx); err != nil {
		return address, err
	}
	if _, err := s.loadLatest(ctx, name); err != nil {
		return address, err
	}
	if last := s.latest.Request; last != nil {
		address = last.Site
	}
	given, err := bucketLocation(r.opts.Bucket)
	address.Bucket = cmp.Or(given, address.Bucket)
	return r.withProviders(address), err
}

// A preflight is a Check under way.
type preflight struct {
	*Runner
	job       Job
	site      *shell.Site
	bucketURL string
	findings  []drivers.Finding
}

func (c *preflight) add(provider string, findings ...drivers.Finding) {
	for _, f := range findings {
		f.Provider = provider
		if !slices.Contains(c.findings, f) {
			c.findings = append(c.findings, f)
		}
	}
}

func (c *preflight) checkBucket(ctx context.Context, location string) {
	var err error
	c.bucketURL, err = c.openBucket(ctx, c.site, location)
	if err == nil {
		err = artifact.Probe(ctx, c.site.Bucket, core.JobPrefix("check"))
	}
	if err != nil {
		c.add("", finding.Failed("bucket", err.Error(), "make the bucket, and let these credentials list, read, write and delete its objects"))
		return
	}
	c.add("", finding.OK("bucket", "an object was written, read and deleted"))
}

func (c *preflight) checkCredentials(ctx context.Context, p drivers.Provider) bool {
	_, err := p.List(ctx, map[string]string{core.StateTag: c.store.ID})
	if err != nil && !errors.Is(err, drivers.ErrThrottled) {
		c.add(p.Name(), finding.Failed("credentials", err.Error(), "log in, with the permissions on the provider's page in docs/"))
		return false
	}
	c.add(p.Name(), finding.OK("credentials", "instances can be listed"))
	return true
}

func (c *preflight) checkAgents(ctx context.Context) {
	agents, err := c.findAgents(ctx, c.job)
	if err != nil {
		c.add("", finding.Failed("agent", err.Error(), "install Go, or name an executable for Linux with --agent"))
		return
	}
	for _, arch := range slices.Sorted(maps.Keys(agents)) {
		c.add("", finding.OK("agent", arch+": "+agents[arch]))
	}
	for _, t := range c.job.distinctTasks() {
		if arch := t.Resources.Arch; arch != "" && agents[arch] == "" {
			c.add("", finding.Failed("agent", "there is none for "+arch, link.InstallCommand(arch)))
		}
	}
}

// checkLaunches tries each kind of instance that the job would ask for.
func (c *preflight) checkLaunches(ctx context.Context, p drivers.Provider) {
	type kind struct {
		need  drivers.Resources
		image string
	}
	var kinds []kind
	tasks := map[kind]int{}
	for _, t := range c.job.tasks() {
		k := kind{t.Resources, t.Image}
		if tasks[k] == 0 {
			kinds = append(kinds, k)
		}
		tasks[k] += max(t.Nodes, 1)
	}
	// A check makes no instance, so the agent that it names need not exist.
	agent := drivers.AgentBinary{Key: "agents/check", SHA256: strings.Repeat("0", 64)}
	for _, k := range kinds {
		spec := drivers.LaunchSpec{ID: "tenure-check", OnDemand: c.job.OnDemand, Resources: k.need, Boot: drivers.Boot{
			Bucket: c.bucketURL, Prefix: core.InstancePrefix("check", "tenure-check"), Image: k.image,
			Agents: map[string]drivers.AgentBinary{"amd64": agent, "arm64": agent},
		}}
		share := max(c.job.Share, 1)
		count := min((tasks[k]+share-1)/share, c.job.parallel())
		c.checkLaunch(ctx, p, spec, count)
		if c.job.Deadline > 0 {
			spec.OnDemand = true
			c.checkLaunch(ctx, p, spec, count)
		}
	}
}

func (c *preflight) checkLaunch(ctx context.Context, p drivers.Provider, spec drivers.LaunchSpec, count int) {
	offers, err := p.Offers(ctx, spec.Resources)
	if err != nil {
		c.add(p.Name(), finding.Failed("offers", err.Error(), "grant the permissions on the provider's page in docs/"))
		return
	}
	sold, price := "spot", func(o drivers.Offer) float64 { return o.SpotPrice }
	if spec.OnDemand {
		sold, price = "on-demand", func(o drivers.Offer) float64 { return o.OnDemandPrice }
	}
	offers = slices.DeleteFunc(slices.Clone(offers), func(o drivers.Offer) bool { return price(o) <= 0 })
	if len(offers) == 0 {
		c.add(p.Name(), finding.Failed("offers", fmt.Sprintf("no %s instance has %+v", sold, spec.Resources),
			"ask for other resources, or allow other types, zones or regions"))
		return
	}
	slices.SortStableFunc(offers, func(a, b drivers.Offer) int { return cmp.Compare(price(a), price(b)) })
	c.add(p.Name(), finding.OK("offers", fmt.Sprintf("%d %s, from %v at %.4f an hour", len(offers), sold, offers[0].Market, price(offers[0]))))
	var specs []drivers.LaunchSpec
	for _, offer := range offers {
		seen := slices.ContainsFunc(specs, func(s drivers.LaunchSpec) bool { return s.Market.Type == offer.Market.Type })
		if !seen && len(specs) < checkedTypes {
			spec.Market = offer.Market
			specs = append(specs, spec)
		}
	}
	if checker, ok := drivers.As[drivers.Checker](p); ok {
		c.add(p.Name(), checker.Check(ctx, specs, count)...)
	}
}
