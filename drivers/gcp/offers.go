package gcp

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/cloudbilling/v1"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
)

const (
	notice        = 30 * time.Second
	computeEngine = "services/6F81-5844-456A" // in the billing catalog
)

// The address's price is a spot VM's; on demand it is double. US, NAM4, EU and EUR4 are locations of buckets.
var tariff = cloud.Tariff{
	DiskPerGiBMonth: 0.10, AddressPerHour: 0.0025, Transatlantic: 0.05, Far: 0.08, Internet: 0.12,
	NorthAmerica: regexp.MustCompile(`^(us|northamerica|nam)`), Europe: regexp.MustCompile(`^eu`),
}

func (p *Provider) market(zone, machineType string) spot.Market {
	return spot.Market{Provider: p.Name(), Zone: zone, Type: machineType}
}

// Offers implements drivers.Provider, cheapest first. A price is the sum of the
// billing catalog's rates for the type's cores, memory and GPUs.
func (p *Provider) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	sizes, err := p.sizes.Get(ctx, cloud.CatalogAge, p.fetchSizes)
	if err != nil {
		return nil, err
	}
	byRegion, err := p.rates.Get(ctx, cloud.CatalogAge, p.fetchRates)
	if err != nil {
		return nil, err
	}
	rates := byRegion[p.region]
	otherPrice := tariff.OtherPrice(p.imageSize.AtLeast(imageGiB)+cloud.RoomGiB(drivers.LaunchSpec{Resources: need}), !p.opts.NoPublicIP)
	transferPrice := tariff.TransferPrice(p.region, p.bucket.Place(ctx))
	var offers []drivers.Offer
	for market, size := range sizes {
		if size.attached() && !cloud.WantsGPU(need) {
			continue
		}
		offers = append(offers, drivers.Offer{
			Market: market, Resources: p.selection.Drivable(size.Resources, cloud.OpenDriverRuns(size.GPUModel)), Notice: notice,
			SpotPrice: rates.price("Preemptible", size), OnDemandPrice: rates.price("OnDemand", size), OtherPrice: otherPrice, TransferPrice: transferPrice,
		})
	}
	return p.selection.Offers(offers, need), nil
}

// gpuPart is the same for "Nvidia Tesla A100 80GB" and "nvidia-a100-80gb".
func gpuPart(name string) string {
	return strings.NewReplacer("tesla ", "", "tesla-", "", " ", "-").Replace(strings.ToLower(name))
}

// rates are hourly prices, by usage type and part: "n2 Core", "n2 Ram" (a GiB) or a GPU's model.
type rates map[[2]string]float64

// price is 0 if the rate of any part is unknown.
func (r rates) price(usage string, s size) (sum float64) {
	family, _, _ := strings.Cut(s.machineType, "-")
	for part, count := range map[string]float64{family + " Core": s.CPUs, family + " Ram": float64(s.Memory) / cloud.GiB, gpuPart(s.accelerator): float64(s.GPUs)} {
		rate := r[[2]string{usage, part}]
		if count > 0 && rate == 0 {
			return 0
		}
		sum += count * rate
	}
	return math.Round(sum*1e9) / 1e9 // the catalog's own precision
}

// The catalog has no field for what a SKU prices; only its description tells.
var (
	machineSKU = regexp.MustCompile(`^(?:Spot Preemptible )?(?:(\w+)(?: AMD| Arm| Predefined)? Instance|Compute optimized(?: Instance)?) (Core|Ram) running in `)
	gpuSKU     = regexp.MustCompile(`^(Nvidia .+?) GPU (?:attached to Spot Preemptible VMs )?running in `)
)

func partOf(description string) string {
	if m := machineSKU.FindStringSubmatch(description); m != nil {
		return strings.ToLower(cmp.Or(m[1], "c2")) + " " + m[2]
	}
	if m := gpuSKU.FindStringSubmatch(description); m != nil {
		return gpuPart(m[1])
	}
	return ""
}

func (p *Provider) fetchRates(ctx context.Context) (map[string]rates, error) {
	found := map[string]rates{}
	err := p.billing.Services.Skus.List(computeEngine).Pages(ctx, func(page *cloudbilling.ListSkusResponse) error {
		for _, sku := range page.Skus {
			part := partOf(sku.Description)
			if part == "" || len(sku.PricingInfo) == 0 {
				continue
			}
			for _, tier := range cloud.Value(sku.PricingInfo[0].PricingExpression).TieredRates { // the last has no free allowance
				price := cloud.Value(tier.UnitPrice)
				for _, region := range sku.ServiceRegions {
					if found[region] == nil {
						found[region] = rates{}
					}
					found[region][[2]string{cloud.Value(sku.Category).UsageType, part}] = float64(price.Units) + float64(price.Nanos)/1e9
				}
			}
		}
		return nil
	})
	return found, classify(err)
}

// History implements drivers.Historian with the capacity advice API's spot prices.
// It has none for a type with attached GPUs.
func (p *Provider) History(ctx context.Context, market spot.Market, since time.Time) (spot.History, error) {
	if strings.Contains(market.Type, gpuSeparator) {
		return cloud.History(market, nil, since, time.Now()), nil
	}
	reply, err := p.capacityHistory(ctx, market, "PRICE")
	if err != nil {
		return spot.History{}, err
	}
	var prices []spot.PricePoint
	for _, record := range reply.GetPriceHistory() {
		price := record.GetListPrice()
		prices = append(prices, spot.PricePoint{
			Time: parseTime(record.GetInterval().GetStartTime()), Price: float64(price.GetUnits()) + float64(price.GetNanos())/1e9,
		})
	}
	return cloud.History(market, prices, since, time.Now()), nil
}

func (p *Provider) capacityHistory(ctx context.Context, market spot.Market, kind string) (*computepb.CapacityHistoryResponse, error) {
	if err := p.reads.Wait(ctx); err != nil {
		return nil, err
	}
	reply, err := p.advice.CapacityHistory(ctx, &computepb.CapacityHistoryAdviceRequest{
		Project: p.project, Region: p.region,
		CapacityHistoryRequestResource: &computepb.CapacityHistoryRequest{
			Types:          []string{kind},
			LocationPolicy: &computepb.CapacityHistoryRequestLocationPolicy{Location: new("zones/" + market.Zone)},
			InstanceProperties: &computepb.CapacityHistoryRequestInstanceProperties{
				MachineType: &market.Type,
				Scheduling:  &computepb.CapacityHistoryRequestInstancePropertiesScheduling{ProvisioningModel: new("SPOT")},
			},
		},
	})
	return reply, classify(err)
}
