// Package gcp rents Compute Engine spot and on-demand VMs.
//
// Importing it registers provider URLs such as "gcp://my-project/us-central1" and
// "gcp://my-project/us-*", which use Application Default Credentials. [New] takes
// client options of your own. docs/provider-gcp.md has the set-up, permissions and settings.
//
// It is tested against a fake only, and has never run against a real project.
package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"

	compute "cloud.google.com/go/compute/apiv1"
	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/option"
	transport "google.golang.org/api/transport/http"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

func init() { drivers.Register("gcp", open) }

// Options are a Provider's settings. The zero value uses the default network.
type Options struct {
	// Name tells apart several providers of one program. The default is "gcp".
	Name string
	// Zones and Types restrict the offers, by path.Match patterns. Without
	// Types, those that come with local SSDs are left out.
	Zones, Types []string
	// Image is a path such as "projects/P/global/images/family/F". The default
	// is Debian 13, or Ubuntu with NVIDIA's driver for a launch that needs a GPU.
	Image string
	// Subnet is the name of a subnetwork in the region, or a path to one.
	Subnet string
	// NoPublicIP launches without an external address, for a subnet that has Private Google Access.
	NoPublicIP bool
	// ServiceAccount is the address of the account with which VMs reach the
	// bucket and delete themselves. The default is tenure@PROJECT.iam.gserviceaccount.com.
	ServiceAccount string
	// Setup is shell code that runs as root before the agent is fetched; the
	// agent inherits what it exports. It goes into metadata: put no secret in it.
	Setup string
	// Endpoint replaces the address of the Compute Engine and Cloud Billing APIs.
	Endpoint string
	// Client holds options for the SDK's clients, such as credentials or an HTTP client.
	Client []option.ClientOption
	// Bucket is the URL of the jobs' bucket. With it, offers price the transfer from its region.
	Bucket string
	// RateScale multiplies the request rates that the driver keeps to: below 1
	// for a busy project, above for raised limits. The default is 1.
	RateScale float64
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// A Provider is a drivers.Provider and Historian for one region of a project.
// An instance's ID is "ZONE/NAME".
type Provider struct {
	project, region string
	opts            Options
	selection       cloud.Selection
	bucket          *cloud.BucketLocator

	instances    *compute.InstancesClient
	operations   *compute.ZoneOperationsClient
	regions      *compute.RegionsClient
	machineTypes *compute.MachineTypesClient
	accelerators *compute.AcceleratorTypesClient
	advice       *compute.AdviceClient
	billing      *cloudbilling.APIService
	http         *http.Client // with the credentials
	clients      []io.Closer

	// Compute Engine counts each of these groups of requests apart.
	reads, lists, writes, polls cloud.Pacer

	zones cloud.Cache[[]string]
	sizes cloud.Cache[catalog]
	rates *cloud.Cache[map[string]rates] // by region

	imageSize cloud.ImageSize
}

// New returns a Provider, which must be closed. It makes no request.
func New(ctx context.Context, project, region string, opts Options) (*Provider, error) {
	if project == "" || region == "" {
		return nil, fmt.Errorf("%w: gcp: needs a project and a region, as in gcp://my-project/us-central1", drivers.ErrInvalid)
	}
	opts.Name = cmp.Or(opts.Name, "gcp")
	opts.ServiceAccount = cmp.Or(opts.ServiceAccount, "tenure@"+project+".iam.gserviceaccount.com")
	pacer := func() cloud.Pacer { return cloud.NewPacer(100, 20, opts.RateScale) }
	p := &Provider{
		project: project, region: region, opts: opts, selection: cloud.Selection{Zones: opts.Zones, Types: opts.Types, OwnImage: opts.Image != ""},
		reads: pacer(), lists: pacer(), writes: pacer(), polls: pacer(), rates: new(cloud.Cache[map[string]rates]),
	}
	p.bucket = &cloud.BucketLocator{URL: opts.Bucket, Scheme: "gs", Find: p.bucketRegion, Logger: opts.Logger}
	// The clients keep their context to refresh credentials with.
	if err := p.connect(context.WithoutCancel(ctx)); err != nil {
		p.Close()
		return nil, fmt.Errorf("%w: gcp: %w", drivers.ErrInvalid, err)
	}
	return p, nil
}

func (p *Provider) connect(ctx context.Context) (err error) {
	options := p.opts.Client
	if p.opts.Endpoint != "" {
		options = append([]option.ClientOption{option.WithEndpoint(p.opts.Endpoint)}, options...)
	}
	if p.billing, err = cloudbilling.NewService(ctx, options...); err != nil {
		return err
	}
	scope := option.WithScopes(cloudbilling.CloudPlatformScope)
	if p.http, _, err = transport.NewClient(ctx, append([]option.ClientOption{scope}, options...)...); err != nil {
		return err
	}
	return cmp.Or(
		dial(ctx, p, &p.instances, compute.NewInstancesRESTClient, options),
		dial(ctx, p, &p.operations, compute.NewZoneOperationsRESTClient, options),
		dial(ctx, p, &p.regions, compute.NewRegionsRESTClient, options),
		dial(ctx, p, &p.machineTypes, compute.NewMachineTypesRESTClient, options),
		dial(ctx, p, &p.accelerators, compute.NewAcceleratorTypesRESTClient, options),
		dial(ctx, p, &p.advice, compute.NewAdviceRESTClient, options),
	)
}

func dial[C io.Closer](ctx context.Context, p *Provider, client *C, newClient func(context.Context, ...option.ClientOption) (C, error), options []option.ClientOption) (err error) {
	if *client, err = newClient(ctx, options...); err == nil {
		p.clients = append(p.clients, *client)
	}
	return err
}

// Name implements drivers.Provider.
func (p *Provider) Name() string { return p.opts.Name }

// Close frees the clients. Instances keep running.
func (p *Provider) Close() (err error) {
	for _, client := range p.clients {
		err = errors.Join(err, client.Close())
	}
	return err
}

func open(ctx context.Context, u *url.URL, common drivers.OpenOptions) (drivers.Provider, error) {
	params, path := cloud.NewParams(u, 1, "gcp://PROJECT/REGION")
	opts := Options{
		Name: params.String("name"), Zones: params.List("zones"), Types: params.List("types"), Image: params.String("image"),
		Subnet: params.String("subnet"), NoPublicIP: params.Bool("no_public_ip"), ServiceAccount: params.String("service_account"),
		Setup: params.Setup(), RateScale: params.RateScale(), Bucket: common.Bucket, Logger: common.Logger,
	}
	if err := params.Err(); err != nil {
		return nil, err
	}
	if cloud.Several(path[0]) {
		return newRegions(ctx, u.Host, path[0], opts)
	}
	provider, err := New(ctx, u.Host, path[0], opts)
	if err != nil {
		return nil, err
	}
	return provider, nil
}
