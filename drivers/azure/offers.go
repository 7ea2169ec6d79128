package azure

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
)

// Azure promises up to 30 seconds, and says that evictions often come in under 10.
const notice = 10 * time.Second

var tariff = cloud.Tariff{
	DiskPerGiBMonth: 0.075, AddressPerHour: 0.005, Transatlantic: 0.05, Far: 0.08, Internet: 0.087,
	NorthAmerica: regexp.MustCompile(`us\d?$|^canada|^mexico`),
	Europe:       regexp.MustCompile(`europe$|^(austria|belgium|denmark|france|germany|italy|norway|poland|spain|sweden|switzerland|uk)`),
}

// billedDiskGiB is the OS disk's size for a need, rounded up to a power of two as Azure's price list does.
func (p *Provider) billedDiskGiB(need drivers.Resources) int64 {
	size := int64(ubuntuGiB)
	if room := cloud.RoomGiB(drivers.LaunchSpec{Resources: need}); room > 0 || cloud.WantsGPU(need) {
		size = p.imageSize.AtLeast(imageGiB) + room
	}
	return 1 << bits.Len64(uint64(size-1))
}

// market takes the zone's number, which is empty for a size that has no zones.
func (p *Provider) market(zone, vmSize string) spot.Market {
	return spot.Market{Provider: p.Name(), Zone: strings.TrimSuffix(p.scope.Region+"-"+zone, "-"), Type: vmSize}
}

// Offers implements drivers.Provider, cheapest first, at retail prices in US dollars.
func (p *Provider) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	sizes, err := p.sizes.Get(ctx, cloud.CatalogAge, p.fetchSizes)
	if err != nil {
		return nil, err
	}
	prices, err := p.prices.Get(ctx, cloud.CatalogAge, p.fetchPrices)
	if err != nil {
		return nil, err
	}
	otherPrice, transferPrice := tariff.OtherPrice(p.billedDiskGiB(need), !p.opts.NoPublicIP), tariff.TransferPrice(p.scope.Region, p.bucket.Place(ctx))
	var offers []drivers.Offer
	for market, size := range sizes {
		offer := drivers.Offer{
			Market: market, Resources: size.Resources, OnDemandPrice: prices[priceKey{market.Type, false}].RetailPrice, Notice: notice,
			OtherPrice: otherPrice, TransferPrice: transferPrice,
		}
		if size.soldAsSpot {
			offer.SpotPrice = prices[priceKey{market.Type, true}].RetailPrice
		}
		offers = append(offers, offer)
	}
	return p.selection.Offers(offers, need), nil
}

type size struct {
	drivers.Resources
	family     string // which has a quota of its own
	soldAsSpot bool
}

func (p *Provider) fetchSizes(ctx context.Context) (map[spot.Market]size, error) {
	sizes := map[spot.Market]size{}
	pages := p.skus.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + p.scope.Region + "'")})
	return sizes, eachPage(ctx, pages, func(page armcompute.ResourceSKUsClientListResponse) {
		for _, sku := range page.Value {
			name := cloud.Value(sku.Name)
			size, ordinary := sizeOf(sku)
			if cloud.Value(sku.ResourceType) != "virtualMachines" || !p.selection.AllowsType(name, ordinary) {
				continue
			}
			size.Resources = p.selection.Drivable(size.Resources, drivenByHPCImage(size.GPUModel))
			for _, zone := range openZones(sku) {
				sizes[p.market(zone, name)] = size
			}
		}
	})
}

func sizeOf(sku *armcompute.ResourceSKU) (s size, ordinary bool) {
	has := map[string]string{}
	for _, capability := range sku.Capabilities {
		has[cloud.Value(capability.Name)] = cloud.Value(capability.Value)
	}
	number := func(text string) float64 {
		value, _ := strconv.ParseFloat(text, 64) // 0 if absent
		return value
	}
	s.Resources = drivers.Resources{
		CPUs: number(cmp.Or(has["vCPUsAvailable"], has["vCPUs"])), Memory: int64(number(has["MemoryGB"]) * cloud.GiB),
		GPUs: int(number(has["GPUs"])), Arch: "amd64",
	}
	if has["CpuArchitectureType"] == "Arm64" {
		s.Arch = "arm64"
	}
	s.GPUModel, s.GPUMemory = gpuOf(cloud.Value(sku.Name), s.CPUs)
	s.family = cloud.Value(sku.Family)
	s.soldAsSpot = has["LowPriorityCapable"] == "True"
	bootsDefaultImage := strings.Contains(has["HyperVGenerations"], "V2") && has["ConfidentialComputingType"] == ""
	return s, bootsDefaultImage && !strings.HasPrefix(cloud.Value(sku.Name), "Standard_B")
}

// openZones lists where the subscription may use a size; "" is the region without a zone.
func openZones(sku *armcompute.ResourceSKU) (zones []string) {
	for _, location := range sku.LocationInfo {
		for _, zone := range location.Zones {
			zones = append(zones, cloud.Value(zone))
		}
	}
	for _, restriction := range sku.Restrictions {
		if cloud.Value(restriction.Type) == armcompute.ResourceSKURestrictionsTypeLocation {
			return nil
		}
		for _, closed := range cloud.Value(restriction.RestrictionInfo).Zones {
			zones = slices.DeleteFunc(zones, func(zone string) bool { return zone == cloud.Value(closed) })
		}
	}
	if len(zones) == 0 {
		return []string{""}
	}
	return zones
}

type priceKey struct {
	size string
	spot bool
}

type retailPrice struct {
	ArmSkuName, SkuName, MeterName, ProductName string
	RetailPrice                                 float64
	EffectiveStartDate                          time.Time
}

func (r retailPrice) isLinuxVM() bool {
	return !strings.HasSuffix(r.ProductName, "Windows") && !strings.HasSuffix(r.MeterName, " Low Priority") &&
		!strings.Contains(strings.ReplaceAll(r.ProductName, " ", ""), "CloudServices")
}

func (p *Provider) fetchPrices(ctx context.Context) (map[priceKey]retailPrice, error) {
	prices := map[priceKey]retailPrice{}
	address := p.opts.PricesURL + "?" + encode(url.Values{
		"api-version": {"2023-01-01-preview"},
		"$filter":     {"serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '" + p.scope.Region + "'"},
	})
	for now := time.Now(); address != ""; {
		page, err := call[struct {
			Items        []retailPrice
			NextPageLink string
		}](ctx, p.anonymous, address, nil)
		if err != nil {
			return nil, fmt.Errorf("retail prices: %w", err)
		}
		for _, row := range page.Items {
			// The list also has prices that are replaced, or not yet in force.
			key := priceKey{row.ArmSkuName, strings.HasSuffix(row.SkuName, " Spot")}
			if row.isLinuxVM() && !row.EffectiveStartDate.After(now) && !row.EffectiveStartDate.Before(prices[key].EffectiveStartDate) {
				prices[key] = row
			}
		}
		address = page.NextPageLink
	}
	return prices, nil
}
