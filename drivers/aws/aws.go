// Package aws rents EC2 spot and on-demand instances.
//
// Importing it registers provider URLs such as "aws://us-east-1?types=c7*" and
// "aws://us-*", which use the default credential chain. [New] takes a configuration
// of your own. docs/provider-aws.md has the set-up, permissions and settings.
//
// It is tested against emulators only, and has never run against a real account.
package aws

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/smithy-go/middleware"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

func init() { drivers.Register("aws", open) }

// Options are a Provider's settings. The zero value uses the default VPC.
type Options struct {
	// Name tells apart several providers of one program. The default is "aws".
	Name string
	// Zones and Types restrict the offers, by path.Match patterns. Without
	// Types, burstable, bare-metal and old types are left out.
	Zones, Types []string
	// Image is an AMI's ID. The default is the newest Amazon Linux 2023, with
	// NVIDIA's driver for a launch that needs a GPU.
	Image string
	// Subnets are IDs, of which one is used per zone.
	Subnets []string
	// SecurityGroups are IDs. The default is the VPC's default group.
	SecurityGroups []string
	// InstanceProfile gives instances their access to the bucket. The default is "tenure".
	InstanceProfile string
	// Setup is shell code that runs as root before the agent is fetched; the
	// agent inherits what it exports. It goes into user-data: put no secret in it.
	Setup string
	// AdvisorURL locates the Spot Instance Advisor's feed. The default is AWS's own.
	AdvisorURL string
	// Bucket is the URL of the jobs' bucket. With it, offers price the transfer from its region.
	Bucket string
	// RateScale multiplies the request rates that the driver keeps to: below 1
	// for a busy account, above for raised limits. The default is 1.
	RateScale float64
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// A Provider is a drivers.Provider, Historian and InterruptionRater for one region.
type Provider struct {
	opts      Options
	config    aws.Config
	ec2       *ec2.Client
	pricing   *pricing.Client
	selection cloud.Selection
	bucket    *cloud.BucketLocator

	types    cloud.Cache[map[string]drivers.Resources]
	subnets  cloud.Cache[map[string]string]
	spot     cloud.Cache[map[spot.Market]spot.PricePoint]
	onDemand cloud.Cache[map[string]float64]
	advisor  cloud.Cache[*trace.Advisor]
	images   map[imageKind]*cloud.Cache[image]
}

// New returns a Provider for cfg's region. It makes no request.
func New(cfg aws.Config, opts Options) (*Provider, error) {
	if cfg.Region == "" {
		return nil, fmt.Errorf("%w: aws: no region; name one as in aws://us-east-1", drivers.ErrInvalid)
	}
	opts.Name = cmp.Or(opts.Name, "aws")
	opts.InstanceProfile = cmp.Or(opts.InstanceProfile, "tenure")
	opts.AdvisorURL = cmp.Or(opts.AdvisorURL, "https://spot-bid-advisor.s3.amazonaws.com/spot-advisor-data.json")
	opts.Logger = cloud.Logger(opts.Logger)
	p := &Provider{
		opts: opts, config: cfg, selection: cloud.Selection{Zones: opts.Zones, Types: opts.Types, OwnImage: opts.Image != ""},
		ec2:     ec2.NewFromConfig(cfg, ec2.WithAPIOptions(pace(opts.RateScale))),
		pricing: pricing.NewFromConfig(cfg, func(o *pricing.Options) { o.Region = priceListRegion(cfg.Region) }),
		images:  map[imageKind]*cloud.Cache[image]{},
	}
	p.bucket = &cloud.BucketLocator{URL: opts.Bucket, Scheme: "s3", Find: p.bucketRegion}
	for kind := range defaultImages {
		p.images[kind] = new(cloud.Cache[image])
	}
	return p, nil
}

// priceListRegion picks among the few regions that serve the Price List API.
func priceListRegion(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "cn-northwest-1"
	}
	return "us-east-1"
}

// pace holds every attempt, the SDK's retries included, to EC2's token buckets.
func pace(scale float64) func(*middleware.Stack) error {
	reads := cloud.NewPacer(100, 20, scale)
	writes := map[string]cloud.Pacer{"RunInstances": cloud.NewPacer(5, 2, scale), "TerminateInstances": cloud.NewPacer(50, 5, scale)}
	wait := middleware.FinalizeMiddlewareFunc("TenurePace",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if err := cmp.Or(writes[middleware.GetOperationName(ctx)], reads).Wait(ctx); err != nil {
				return middleware.FinalizeOutput{}, middleware.Metadata{}, err
			}
			return next.HandleFinalize(ctx, in)
		})
	// Before signing, because a signature expires.
	return func(stack *middleware.Stack) error { return stack.Finalize.Insert(wait, "Retry", middleware.After) }
}

// Name implements drivers.Provider.
func (p *Provider) Name() string { return p.opts.Name }

func open(ctx context.Context, u *url.URL, common drivers.OpenOptions) (drivers.Provider, error) {
	params, _ := cloud.NewParams(u, 0, "aws://REGION")
	opts := Options{
		Name: params.String("name"), Zones: params.List("zones"), Types: params.List("types"), Image: params.String("image"),
		Subnets: params.List("subnets"), SecurityGroups: params.List("security_groups"), InstanceProfile: params.String("instance_profile"),
		Setup: params.Setup(), AdvisorURL: params.String("advisor_url"), RateScale: params.RateScale(), Bucket: common.Bucket, Logger: common.Logger,
	}
	if err := params.Err(); err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(homeRegion(u.Host)))
	if err == nil {
		_, err = cfg.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: aws: no usable credentials: %w", drivers.ErrInvalid, err)
	}
	if cloud.Several(u.Host) {
		return newRegions(ctx, cfg, u.Host, opts)
	}
	provider, err := New(cfg, opts)
	if err != nil {
		return nil, err
	}
	return provider, nil
}
