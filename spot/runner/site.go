package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/local" // the default provider
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/runner/internal/shell"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// withProviders returns the address with the providers that the options give, or else the URLs that it had.
func (r *Runner) withProviders(had core.SiteAddress) core.SiteAddress {
	address := core.SiteAddress{Bucket: had.Bucket}
	for _, providerURL := range r.opts.ProviderURLs {
		address.ProviderURLs = append(address.ProviderURLs, anchored(providerURL))
	}
	for _, p := range r.opts.Providers {
		address.Providers = append(address.Providers, p.Name())
	}
	if len(address.ProviderURLs)+len(address.Providers) == 0 {
		address.ProviderURLs = had.ProviderURLs
	}
	if len(address.ProviderURLs)+len(address.Providers) == 0 {
		address.ProviderURLs = []string{"local://"}
	}
	return address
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

var secretParameter = regexp.MustCompile(`(?i)^sig$|signature|token|secret|password|^(account|access)_?key`)

// bucketLocation makes a folder absolute, and refuses a URL that would carry a secret into user-data.
func bucketLocation(location string) (string, error) {
	if location == "" {
		return "", nil
	} else if !strings.Contains(location, "://") {
		return filepath.Abs(location)
	}
	if err := checkURL(location); err != nil {
		return "", fmt.Errorf("%w: bucket: %w", ErrInvalid, err)
	}
	return location, nil
}

func checkURL(location string) error {
	u, err := url.Parse(location)
	if err != nil {
		return errors.Unwrap(err)
	}
	secret := u.User != nil
	for key := range u.Query() {
		secret = secret || secretParameter.MatchString(key)
	}
	if secret {
		return errors.New("the URL holds credentials, and would be stored in the state or in each instance's user-data")
	}
	return nil
}

func (r *Runner) openSite(ctx context.Context, address core.SiteAddress) (_ *shell.Site, err error) {
	site := &shell.Site{}
	defer func() {
		if err != nil {
			site.Close()
		}
	}()
	bucketURL, err := r.openBucket(ctx, site, address.Bucket)
	if err != nil {
		return nil, err
	}
	providers, err := r.openProviders(ctx, site, address, bucketURL)
	if err != nil {
		return nil, err
	}
	if site.Site, err = fleet.NewSite(providers, link.Mailbox{Bucket: site.Bucket}, r.opts.Poll, r.opts.Silence); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	site.BucketURL, site.Risk = bucketURL, r.opts.Risk
	return site, nil
}

func (r *Runner) openBucket(ctx context.Context, site *shell.Site, location string) (bucketURL string, err error) {
	if location == "" && store.IsPostgres(r.state) {
		return "", fmt.Errorf("%w: a PostgreSQL state needs a bucket", ErrInvalid)
	}
	if bucketURL, err = link.BucketURL(cmp.Or(location, filepath.Join(r.state, "bucket"))); err != nil {
		return "", err
	}
	if given, _ := bucketLocation(r.opts.Bucket); given == "" || given == location {
		site.Bucket = r.opts.BucketClient
	}
	if site.Bucket == nil {
		if site.Bucket, err = blob.OpenBucket(ctx, bucketURL); err != nil {
			return "", fmt.Errorf("%w: bucket: %w", ErrInvalid, err)
		}
		site.Opened = append(site.Opened, site.Bucket)
	}
	site.Checkpoints = checkpoint.NewStore(site.Bucket)
	return bucketURL, nil
}

func (r *Runner) openProviders(ctx context.Context, site *shell.Site, address core.SiteAddress, bucketURL string) (providers []drivers.Provider, err error) {
	for _, p := range r.opts.Providers {
		if slices.Contains(address.Providers, p.Name()) {
			providers = append(providers, p)
		}
	}
	if len(providers) < len(address.Providers) {
		return nil, fmt.Errorf("the providers %q were given as values by the program that submitted it", address.Providers)
	}
	dir, err := r.store.LocalDir()
	if err != nil {
		return nil, err
	}
	for _, providerURL := range address.ProviderURLs {
		p, err := drivers.Open(ctx, providerURL, drivers.OpenOptions{Dir: filepath.Join(dir, "providers"), Bucket: bucketURL, Logger: r.opts.Logger})
		if errors.Is(err, drivers.ErrInvalid) {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		} else if err != nil {
			return nil, err
		}
		providers = append(providers, p)
		if closer, ok := drivers.As[io.Closer](p); ok {
			site.Opened = append(site.Opened, closer)
		}
	}
	return providers, nil
}
