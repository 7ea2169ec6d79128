package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/internal/finding"
)

// Check implements drivers.Checker. It does not look at the roles of the VMs' identity.
func (p *Provider) Check(ctx context.Context, specs []drivers.LaunchSpec, count int) []drivers.Finding {
	vm, err := p.blueprint(ctx, specs[0])
	if err != nil {
		return []drivers.Finding{finding.Failed("settings", err.Error(), "correct the provider's or the bucket's URL")}
	}
	return append([]drivers.Finding{
		p.checkImage(ctx, vm.Properties.StorageProfile.ImageReference), p.checkPermissions(ctx), p.checkIdentity(ctx),
		p.checkQuota(ctx, specs, count), p.checkNetwork(ctx),
	}, p.checkBucket(ctx, specs[0].Boot.Bucket)...)
}

func (p *Provider) versioned(path, version string) string {
	return p.managerURL(path, url.Values{"api-version": {version}})
}

// inRegion is the path of what a resource provider has in the scope's region.
func (p *Provider) inRegion(namespace string) string {
	return "/subscriptions/" + p.scope.Subscription + "/providers/" + namespace + "/locations/" + p.scope.Region
}

// existence words the outcome of reading a resource that a launch refers to.
func existence(subject, name string, err error, permission, remedy string) drivers.Finding {
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusNotFound {
		return finding.Failed(subject, "there is no "+name, remedy)
	} else if err != nil {
		return finding.Unchecked(subject, err, permission)
	}
	return finding.OK(subject, name)
}

func (p *Provider) checkImage(ctx context.Context, image *armcompute.ImageReference) drivers.Finding {
	const permission, remedy = "the right to read the image", "set image= to PUBLISHER:OFFER:SKU:VERSION or a resource ID"
	if image.ID != nil {
		version := "2024-07-01"
		if strings.Contains(strings.ToLower(*image.ID), "/galleries/") {
			version = "2023-07-03"
		}
		_, err := call[struct{}](ctx, p.authorized, p.versioned(strings.TrimSuffix(*image.ID, "/versions/latest"), version), nil)
		return existence("image", *image.ID, err, permission, remedy)
	}
	type version struct{ Name string }
	path := fmt.Sprintf("%s/publishers/%s/artifacttypes/vmimage/offers/%s/skus/%s/versions", p.inRegion("Microsoft.Compute"), *image.Publisher, *image.Offer, *image.SKU)
	versions, err := call[[]version](ctx, p.authorized, p.versioned(path, "2024-07-01"), nil)
	if err == nil && !slices.ContainsFunc(versions, func(v version) bool { return *image.Version == "latest" || *image.Version == v.Name }) {
		err = &refusal{status: http.StatusNotFound}
	}
	return existence("image", strings.Join([]string{*image.Publisher, *image.Offer, *image.SKU, *image.Version}, ":"), err, permission, remedy)
}

func (p *Provider) checkIdentity(ctx context.Context) drivers.Finding {
	_, err := call[struct{}](ctx, p.authorized, p.versioned(p.opts.Identity, "2023-01-31"), nil)
	return existence("identity", p.opts.Identity, err, "Microsoft.ManagedIdentity/userAssignedIdentities/read", "make it, with its roles, as in docs/provider-azure.md")
}

func (p *Provider) checkNetwork(ctx context.Context) drivers.Finding {
	subnet, err := call[struct {
		Properties struct {
			NatGateway, RouteTable *struct{}
			DefaultOutboundAccess  *bool
		}
	}](ctx, p.authorized, p.managerURL(p.opts.Subnet, networkVersion), nil)
	has := subnet.Properties
	if private := has.DefaultOutboundAccess != nil && !*has.DefaultOutboundAccess; private && p.opts.NoPublicIP && has.NatGateway == nil && has.RouteTable == nil {
		return finding.Warning("network", "the subnet has no way out, so only private endpoints can be reached", "give it a NAT gateway, or drop no_public_ip")
	}
	return existence("network", p.opts.Subnet, err, "Microsoft.Network/virtualNetworks/subnets/read", "make the network as in docs/provider-azure.md, or set subnet=")
}

// A grant is one role's actions, as patterns in which * is any text.
type grant struct{ Actions, NotActions []string }

func (g grant) allows(action string) bool {
	matches := func(pattern string) bool {
		return regexp.MustCompile("(?i)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(action)
	}
	return slices.ContainsFunc(g.Actions, matches) && !slices.ContainsFunc(g.NotActions, matches)
}

func (p *Provider) checkPermissions(ctx context.Context) drivers.Finding {
	grants, err := list[grant](ctx, p.authorized, p.versioned(p.resource("Microsoft.Authorization/permissions"), "2022-04-01"))
	if err != nil {
		return finding.Unchecked("permissions", err, "Microsoft.Authorization/permissions/read")
	}
	missing := slices.DeleteFunc([]string{
		"Microsoft.Compute/virtualMachines/read", "Microsoft.Compute/virtualMachines/write", "Microsoft.Compute/virtualMachines/delete",
		"Microsoft.Network/networkInterfaces/read", "Microsoft.Network/networkInterfaces/write",
	}, func(action string) bool {
		return slices.ContainsFunc(grants, func(g grant) bool { return g.allows(action) })
	})
	if len(missing) > 0 {
		return finding.Failed("permissions", "missing "+strings.Join(missing, ", "), "grant them on the group "+p.scope.ResourceGroup)
	}
	return finding.OK("permissions", "VMs may be made, followed and deleted")
}

type usage struct {
	Name                struct{ Value, LocalizedValue string }
	CurrentValue, Limit float64
}

func (p *Provider) checkQuota(ctx context.Context, specs []drivers.LaunchSpec, count int) drivers.Finding {
	sizes, sizesErr := p.sizes.Get(ctx, cloud.CatalogAge, p.fetchSizes)
	compute, computeErr := list[usage](ctx, p.authorized, p.versioned(p.inRegion("Microsoft.Compute")+"/usages", "2024-07-01"))
	network, networkErr := list[usage](ctx, p.authorized, p.managerURL(p.inRegion("Microsoft.Network")+"/usages", networkVersion))
	if err := cmp.Or(sizesErr, computeErr, networkErr); err != nil {
		return finding.Unchecked("quota", err, "locations/usages/read of Microsoft.Compute and Microsoft.Network")
	}
	return cloud.CheckQuotas(specs, count, "under Quotas in the portal", func(spec drivers.LaunchSpec) (quotas []cloud.Quota) {
		size := sizes[spec.Market]
		takes := map[string]float64{"lowprioritycores": size.CPUs}
		if spec.OnDemand {
			takes = map[string]float64{"cores": size.CPUs, strings.ToLower(size.family): size.CPUs}
		}
		if !p.opts.NoPublicIP {
			takes["publicipaddresses"], takes["staticpublicipaddresses"] = 1, 1
		}
		for _, u := range slices.Concat(compute, network) {
			name := fmt.Sprintf("%q", cmp.Or(u.Name.LocalizedValue, u.Name.Value))
			quotas = append(quotas, cloud.Quota{Name: name, Free: u.Limit - u.CurrentValue, Each: takes[strings.ToLower(u.Name.Value)]})
		}
		return quotas
	})
}

type storageAccount struct {
	ID, Name, Location string
	SKU                struct{ Name string }
}

const storageVersion = "2023-05-01"

func (p *Provider) storageAccount(ctx context.Context, bucket *url.URL) (storageAccount, error) {
	name := bucket.Query().Get("storage_account")
	accounts, err := list[storageAccount](ctx, p.authorized, p.versioned("/subscriptions/"+p.scope.Subscription+"/providers/Microsoft.Storage/storageAccounts", storageVersion))
	if i := slices.IndexFunc(accounts, func(a storageAccount) bool { return a.Name == name }); i >= 0 {
		return accounts[i], nil
	}
	return storageAccount{}, cmp.Or(err, fmt.Errorf("the subscription shows no account %q", name))
}

func (p *Provider) checkBucket(ctx context.Context, bucketURL string) []drivers.Finding {
	const permission = "the role Reader on the storage account"
	u, err := url.Parse(bucketURL)
	if err != nil || u.Scheme != "azblob" {
		return nil
	}
	account, err := p.storageAccount(ctx, u)
	if err != nil {
		return []drivers.Finding{finding.Unchecked("bucket", err, permission)}
	}
	var costly []drivers.Finding
	if !strings.EqualFold(account.Location, p.scope.Region) {
		costly = append(costly, finding.Warning("bucket", "it is in "+account.Location+", so every checkpoint pays for transfer", "use one in "+p.scope.Region))
	}
	if sku := account.SKU.Name; strings.HasSuffix(sku, "GRS") || strings.HasSuffix(sku, "GZRS") {
		costly = append(costly, finding.Warning("bucket", sku+" copies every checkpoint to another region, for a fee", "use an account made with --sku Standard_LRS"))
	}
	service, err := call[struct {
		Properties struct {
			IsVersioningEnabled   bool
			DeleteRetentionPolicy struct{ Enabled bool }
		}
	}](ctx, p.authorized, p.versioned(account.ID+"/blobServices/default", storageVersion), nil)
	if err != nil {
		return append(costly, finding.Unchecked("bucket", err, permission))
	}
	if service.Properties.IsVersioningEnabled || service.Properties.DeleteRetentionPolicy.Enabled {
		costly = append(costly, finding.Warning("bucket", "soft delete or versioning bills every deleted checkpoint",
			"az storage account blob-service-properties update -n "+account.Name+" --enable-delete-retention false --enable-versioning false"))
	}
	return cloud.CheckBucket(costly)
}
