package gcp

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// newRegions returns a provider over the regions that a list names.
func newRegions(ctx context.Context, project, list string, opts Options) (drivers.Provider, error) {
	if strings.Contains(opts.Subnet, "/") {
		return nil, fmt.Errorf("%w: gcp: with several regions, subnet is a name that each of them has, and no path", drivers.ErrInvalid)
	}
	names, err := cloud.MatchRegions(list, func() ([]string, error) { return listRegions(ctx, project, opts) })
	if err != nil {
		return nil, err
	}
	// The billing catalog is large, and the same for all.
	rates := new(cloud.Cache[map[string]rates])
	return cloud.NewRegions(names, opts.Logger, func(region string) (cloud.Regional, error) {
		p, err := New(ctx, project, region, opts)
		if err == nil {
			p.rates = rates
		}
		return p, err
	})
}

func listRegions(ctx context.Context, project string, opts Options) (names []string, err error) {
	p, err := New(ctx, project, "global", opts)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	for region, err := range p.regions.List(ctx, &computepb.ListRegionsRequest{Project: project}).All() {
		if err != nil {
			return nil, classify(err)
		}
		names = append(names, region.GetName())
	}
	return names, nil
}

// bucketRegion reads the bucket's layout, which unlike its settings takes only the permission to list objects.
func (p *Provider) bucketRegion(ctx context.Context, bucket *url.URL) (string, error) {
	layout, err := call[struct{ Location string }](ctx, p, "storage", "/storage/v1/b/"+bucket.Host+"/storageLayout", nil)
	return layout.Location, err
}
