package aws

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// newRegions returns a provider over the regions that a list names. Patterns are looked up in cfg's region.
func newRegions(ctx context.Context, cfg aws.Config, list string, opts Options) (drivers.Provider, error) {
	if opts.Image != "" || len(opts.Subnets)+len(opts.SecurityGroups) > 0 {
		return nil, fmt.Errorf("%w: aws: an image, subnets and security groups belong to one region; give each region a URL with its own name", drivers.ErrInvalid)
	}
	if u, err := url.Parse(opts.Bucket); err == nil && u.Scheme == "s3" && u.Query().Get("region") == "" {
		return nil, fmt.Errorf("%w: aws: with several regions, the bucket's URL needs ?region=", drivers.ErrInvalid)
	}
	names, err := cloud.MatchRegions(list, func() (enabled []string, err error) {
		reply, err := ec2.NewFromConfig(cfg).DescribeRegions(ctx, &ec2.DescribeRegionsInput{})
		for _, region := range cloud.Value(reply).Regions {
			enabled = append(enabled, aws.ToString(region.RegionName))
		}
		return enabled, classify(err)
	})
	if err != nil {
		return nil, err
	}
	return cloud.NewRegions(names, opts.Logger, func(region string) (cloud.Regional, error) {
		regional := cfg.Copy()
		regional.Region = region
		return New(regional, opts)
	})
}

// homeRegion is where to sign in for a region, a list or a pattern: a region that every account of the partition has.
func homeRegion(list string) string {
	switch {
	case !cloud.Several(list):
		return list
	case strings.HasPrefix(list, "cn-"):
		return "cn-northwest-1"
	case strings.HasPrefix(list, "us-gov-"):
		return "us-gov-west-1"
	}
	return "us-east-1"
}

func (p *Provider) bucketRegion(_ context.Context, bucket *url.URL) (string, error) {
	query := bucket.Query()
	if query.Has("endpoint") && !strings.Contains(query.Get("endpoint"), ".amazonaws.com") {
		return cloud.Outside, nil
	}
	return cmp.Or(query.Get("region"), p.config.Region), nil
}
