package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// newRegions returns a provider over the regions that the scope lists. A virtual network lies in one region,
// so each needs its own in the group: the one that the options name, or that name with a hyphen and the region.
func newRegions(ctx context.Context, scope Scope, credential azcore.TokenCredential, opts Options) (drivers.Provider, error) {
	network, subnet, _ := strings.Cut(cmp.Or(opts.Subnet, defaultSubnet), "/")
	if network == "" {
		return nil, fmt.Errorf("%w: azure: with several regions, subnet is NETWORK/SUBNET, and no resource ID", drivers.ErrInvalid)
	}
	group, err := New(Scope{Subscription: scope.Subscription, ResourceGroup: scope.ResourceGroup, Region: "global"}, credential, opts)
	if err != nil {
		return nil, err
	}
	networks, err := list[struct{ Name, Location string }](ctx, group.authorized, group.managerURL(group.resource("Microsoft.Network/virtualNetworks"), networkVersion))
	if err != nil {
		return nil, fmt.Errorf("azure: listing the virtual networks: %w", err)
	}
	byRegion := map[string]string{}
	for _, n := range networks {
		if strings.EqualFold(n.Name, network) || strings.EqualFold(n.Name, network+"-"+n.Location) {
			byRegion[n.Location] = n.Name
		}
	}
	names, err := cloud.MatchRegions(scope.Region, func() ([]string, error) { return slices.Sorted(maps.Keys(byRegion)), nil })
	if err != nil {
		return nil, fmt.Errorf("azure: among the regions with a network %s-REGION: %w", network, err)
	}
	return cloud.NewRegions(names, opts.Logger, func(region string) (cloud.Regional, error) {
		if byRegion[region] == "" {
			return nil, fmt.Errorf("%w: azure: the group has no virtual network %s-%s in that region", drivers.ErrInvalid, network, region)
		}
		scope.Region, opts.Subnet = region, byRegion[region]+"/"+subnet
		return New(scope, credential, opts)
	})
}

func (p *Provider) bucketRegion(ctx context.Context, bucket *url.URL) (string, error) {
	account, err := p.storageAccount(ctx, bucket)
	return account.Location, err
}
