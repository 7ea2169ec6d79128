package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/local" // the default provider
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// A site is where a job runs: its providers, its bucket and their clock.
type site struct {
	providers   []drivers.Provider
	bucketURL   string
	bucket      *blob.Bucket
	checkpoints *checkpoint.Store
	now         func() time.Time
	speed       float64
	poll        time.Duration // wall
	simulated   bool
	opened      []io.Closer
}

// providerURLs returns the URLs that the options give, or else those that the job had.
func (r *Runner) providerURLs(job *jobRecord) []string {
	switch {
	case len(r.opts.ProviderURLs)+len(r.opts.Providers) > 0:
		urls := slices.Clone(r.opts.ProviderURLs)
		for i := range urls {
			urls[i] = anchored(urls[i])
		}
		return urls
	case len(job.ProviderURLs) > 0:
		return job.ProviderURLs
	}
	return []string{"local://"}
}

// anchored makes the files that a provider's URL names absolute, so that the job can be resumed or cancelled from any folder.
func anchored(providerURL string) string {
	base, rawQuery, _ := strings.Cut(providerURL, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || len(query) == 0 {
		return providerURL // its driver will say what is wrong
	}
	for _, key := range []string{"trace", "setup", "kubeconfig"} {
		for i, path := range query[key] {
			if absolute, err := filepath.Abs(path); err == nil && path != "" {
				query[key][i] = absolute
			}
		}
	}
	return base + "?" + query.Encode()
}

func (r *Runner) openSite(ctx context.Context, job *jobRecord) (*site, error) {
	s := &site{providers: slices.Clone(r.opts.Providers), now: time.Now, speed: 1, poll: 5 * time.Second}
	err := r.openBucket(ctx, s, job)
	if err == nil {
		err = r.openProviders(ctx, s, job)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.poll = cmp.Or(r.opts.Poll, s.poll)
	return s, nil
}

func (r *Runner) openBucket(ctx context.Context, s *site, job *jobRecord) (err error) {
	location := job.Bucket
	if location == "" && store.IsPostgres(r.state) {
		return fmt.Errorf("%w: a PostgreSQL state needs a bucket", ErrInvalid)
	}
	if s.bucketURL, err = link.BucketURL(cmp.Or(location, filepath.Join(r.state, "bucket"))); err != nil {
		return err
	}
	if s.bucket = r.opts.BucketClient; s.bucket == nil {
		if s.bucket, err = blob.OpenBucket(ctx, s.bucketURL); err != nil {
			return fmt.Errorf("%w: bucket: %w", ErrInvalid, err)
		}
		s.opened = append(s.opened, s.bucket)
	}
	s.checkpoints = checkpoint.NewStore(s.bucket)
	return nil
}

func (r *Runner) openProviders(ctx context.Context, s *site, job *jobRecord) error {
	dir, err := r.store.LocalDir()
	if err != nil {
		return err
	}
	for _, address := range r.providerURLs(job) {
		p, err := drivers.Open(ctx, address, drivers.OpenOptions{Dir: filepath.Join(dir, "providers"), Logger: r.opts.Logger})
		if errors.Is(err, drivers.ErrInvalid) {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		} else if err != nil {
			return err
		}
		s.providers = append(s.providers, p)
		if closer, ok := p.(io.Closer); ok {
			s.opened = append(s.opened, closer)
		}
	}
	for _, p := range s.providers {
		if s.provider(p.Name()) != p {
			return fmt.Errorf("%w: two providers are named %q", ErrInvalid, p.Name())
		}
	}
	return s.setClock()
}

// setClock follows the first provider's clock, which the others must keep pace with.
func (s *site) setClock() error {
	s.simulated = true
	for i, p := range s.providers {
		speed := 1.0
		if simulator, ok := p.(drivers.Simulator); !ok {
			s.simulated = false
		} else if speed = simulator.Speed(); i == 0 {
			s.now, s.speed = simulator.Now, speed
		}
		if speed != s.speed {
			return fmt.Errorf("%w: the providers' clocks run at different speeds", ErrInvalid)
		}
	}
	if s.simulated {
		s.poll = min(max(s.wall(s.poll), 10*time.Millisecond), 100*time.Millisecond)
	}
	return nil
}

func (s *site) provider(name string) drivers.Provider {
	for _, p := range s.providers {
		if p.Name() == name {
			return p
		}
	}
	return nil
}

// wall converts a duration on the providers' clock to the wall clock, and market does the reverse.
func (s *site) wall(d time.Duration) time.Duration   { return time.Duration(float64(d) / s.speed) }
func (s *site) market(d time.Duration) time.Duration { return time.Duration(float64(d) * s.speed) }

func (s *site) close() {
	for _, closer := range s.opened {
		_ = closer.Close() // everything has been written by now
	}
}
