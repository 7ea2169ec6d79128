// Package azure rents Azure spot and on-demand virtual machines.
//
// Importing it registers provider URLs such as "azure://SUBSCRIPTION/GROUP/eastus",
// which use the default credential chain. [New] takes a credential and client
// options of your own. docs/provider-azure.md has the set-up, permissions and settings.
//
// It is tested against a fake only, and has never run against a real subscription.
package azure

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
)

func init() { drivers.Register("azure", open) }

// A Scope is where VMs are made. The resource group should hold little else.
type Scope struct {
	Subscription, ResourceGroup, Region string
}

// Options are a Provider's settings. The zero value uses the virtual network
// and the managed identity that are named "tenure" in the resource group.
type Options struct {
	// Name tells apart several providers of one program. The default is "azure".
	Name string
	// Zones and Types restrict the offers, by path.Match patterns. A zone is
	// written "eastus-1". Without Types, burstable and confidential sizes are left out.
	Zones, Types []string
	// Image is "PUBLISHER:OFFER:SKU:VERSION" or a resource ID, of an image with
	// cloud-init. The default is Ubuntu 24.04, or its HPC build for a launch that needs a GPU.
	Image string
	// Subnet is "NETWORK/SUBNET" in the group, or a resource ID. The default is "tenure/default".
	Subnet string
	// NoPublicIP launches without a public address, for a subnet that has another way out.
	NoPublicIP bool
	// Identity is the name in the group, or the resource ID, of the managed
	// identity with which VMs reach the bucket and delete themselves.
	Identity string
	// Setup is shell code that runs as root before the agent is fetched; the
	// agent inherits what it exports. It goes into custom data: put no secret in it.
	Setup string
	// PricesURL locates the Retail Prices API. The default is Azure's own.
	PricesURL string
	// Client holds options for the SDK's clients, such as the cloud or the transport.
	Client arm.ClientOptions
	// Bucket is the URL of the jobs' bucket. With it, offers price the transfer from its region.
	Bucket string
	// RateScale multiplies the request rates that the driver keeps to: below 1
	// for a busy subscription, above for raised limits. The default is 1.
	RateScale float64
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// A Provider is a drivers.Provider, Historian and InterruptionRater for one
// scope. An instance's ID is the VM's name.
type Provider struct {
	scope     Scope
	opts      Options
	selection cloud.Selection
	image     *armcompute.ImageReference // nil for the default
	sshKey    string
	bucket    *cloud.BucketLocator

	vms     *armcompute.VirtualMachinesClient
	skus    *armcompute.ResourceSKUsClient
	manager azcloud.ServiceConfiguration
	// The few reads outside Compute do without an SDK module each.
	authorized, anonymous runtime.Pipeline
	activityLog, graph    cloud.Pacer

	sizes  cloud.Cache[map[spot.Market]size]
	prices cloud.Cache[map[priceKey]retailPrice]
	rates  cloud.Cache[map[string]spot.InterruptionRate]

	networkResources cloud.Cache[[]networkResource]
	imageSize        cloud.ImageSize
}

const defaultSubnet = "tenure/default"

// plainName keeps names that go into queries from being read as anything else.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.()-]*$`)

// New returns a Provider. It makes no request.
func New(scope Scope, credential azcore.TokenCredential, opts Options) (*Provider, error) {
	p, err := newProvider(scope, credential, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: azure: %w", drivers.ErrInvalid, err)
	}
	return p, nil
}

func newProvider(scope Scope, credential azcore.TokenCredential, opts Options) (p *Provider, err error) {
	for _, name := range []string{scope.Subscription, scope.ResourceGroup, scope.Region} {
		if !plainName.MatchString(name) {
			return nil, fmt.Errorf("%q is no subscription, resource group or region", name)
		}
	}
	scope.Region = strings.ToLower(scope.Region)
	opts.Name = cmp.Or(opts.Name, "azure")
	opts.PricesURL = cmp.Or(opts.PricesURL, "https://prices.azure.com/api/retail/prices")
	opts.Logger = cloud.Logger(opts.Logger)
	p = &Provider{
		scope: scope, opts: opts, selection: cloud.Selection{Zones: opts.Zones, Types: opts.Types, OwnImage: opts.Image != ""},
		activityLog: cloud.NewPacer(50, 50.0/60, opts.RateScale), graph: cloud.NewPacer(15, 3, opts.RateScale),
	}
	p.bucket = &cloud.BucketLocator{URL: opts.Bucket, Scheme: "azblob", Find: p.bucketRegion, Logger: opts.Logger}
	if err := p.resolveReferences(); err != nil {
		return nil, err
	}
	if p.sshKey, err = unusableKey(); err != nil {
		return nil, err
	}

	const module, version = "tenure", "v1.0.0" // for the SDK's user agent
	p.anonymous = runtime.NewPipeline(module, version, runtime.PipelineOptions{}, &opts.Client.ClientOptions)
	options := opts.Client.Clone()
	options.PerRetryPolicies = append(options.PerRetryPolicies, newPacing(opts.RateScale))
	client, err := arm.NewClient(module, version, credential, options)
	if err != nil {
		return nil, err
	}
	p.authorized = client.Pipeline()
	p.manager = cmp.Or(options.Cloud.Services[azcloud.ResourceManager], azcloud.AzurePublic.Services[azcloud.ResourceManager])
	compute, err := armcompute.NewClientFactory(scope.Subscription, credential, options)
	if err != nil {
		return nil, err
	}
	p.vms, p.skus = compute.NewVirtualMachinesClient(), compute.NewResourceSKUsClient()
	return p, nil
}

// resolveReferences turns the options' short names into resource IDs.
func (p *Provider) resolveReferences() (err error) {
	if subnet := cmp.Or(p.opts.Subnet, defaultSubnet); !strings.HasPrefix(subnet, "/") {
		network, name, ok := strings.Cut(subnet, "/")
		if !ok {
			return fmt.Errorf("subnet %q is neither NETWORK/SUBNET nor a resource ID", subnet)
		}
		p.opts.Subnet = p.resource("Microsoft.Network/virtualNetworks/" + network + "/subnets/" + name)
	}
	if identity := cmp.Or(p.opts.Identity, "tenure"); !strings.HasPrefix(identity, "/") {
		p.opts.Identity = p.resource("Microsoft.ManagedIdentity/userAssignedIdentities/" + identity)
	}
	if p.opts.Image != "" {
		p.image, err = parseImage(p.opts.Image)
	}
	return err
}

func (p *Provider) resource(path string) string {
	return "/subscriptions/" + p.scope.Subscription + "/resourceGroups/" + p.scope.ResourceGroup + "/providers/" + path
}

func (p *Provider) vmResource(name string) string {
	return p.resource("Microsoft.Compute/virtualMachines/" + name)
}

// Name implements drivers.Provider.
func (p *Provider) Name() string { return p.opts.Name }

func open(ctx context.Context, u *url.URL, common drivers.OpenOptions) (drivers.Provider, error) {
	params, path := cloud.NewParams(u, 2, "azure://SUBSCRIPTION/GROUP/REGION")
	opts := Options{
		Name: params.String("name"), Zones: params.List("zones"), Types: params.List("types"), Image: params.String("image"),
		Subnet: params.String("subnet"), NoPublicIP: params.Bool("no_public_ip"), Identity: params.String("identity"),
		Setup: params.Setup(), RateScale: params.RateScale(), Bucket: common.Bucket, Logger: common.Logger,
	}
	if err := params.Err(); err != nil {
		return nil, err
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, fmt.Errorf("%w: azure: %w", drivers.ErrInvalid, err)
	}
	scope := Scope{Subscription: u.Host, ResourceGroup: path[0], Region: path[1]}
	if cloud.Several(scope.Region) {
		return newRegions(ctx, scope, credential, opts)
	}
	provider, err := New(scope, credential, opts)
	if err != nil {
		return nil, err
	}
	if _, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{provider.manager.Audience + "/.default"}}); err != nil {
		return nil, fmt.Errorf("%w: azure: no usable credentials: %w", drivers.ErrInvalid, err)
	}
	return provider, nil
}
