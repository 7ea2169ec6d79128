package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

const notice = 2 * time.Minute

var tariff = cloud.Tariff{
	DiskPerGiBMonth: 0.08, AddressPerHour: 0.005, Transatlantic: 0.02, Far: 0.09, Internet: 0.09,
	NorthAmerica: regexp.MustCompile(`^(us|ca|mx)-`), Europe: regexp.MustCompile(`^eu-`),
}

func (p *Provider) market(zone *string, kind types.InstanceType) spot.Market {
	return spot.Market{Provider: p.Name(), Zone: aws.ToString(zone), Type: string(kind)}
}

// Offers implements drivers.Provider, cheapest first. If the Price List API
// fails, it logs a warning and offers spot instances only.
func (p *Provider) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	sizes, subnets, err := p.catalog(ctx)
	if err != nil {
		return nil, err
	}
	current, err := p.spot.Get(ctx, cloud.PriceAge, func(ctx context.Context) (map[spot.Market]spot.PricePoint, error) {
		return p.fetchSpot(ctx, sizes)
	})
	if err != nil {
		return nil, err
	}
	onDemand, err := p.onDemand.Get(ctx, cloud.CatalogAge, p.fetchOnDemand)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		p.opts.Logger.Warn("no on-demand prices, so only spot instances are offered", "provider", p.Name(), "error", err)
	}
	otherPrice, transferPrice := tariff.OtherPrice(p.diskGiB(ctx, need), true), tariff.TransferPrice(p.config.Region, p.bucket.Place(ctx))
	// A spot price also shows that the zone has the type at all.
	var offers []drivers.Offer
	for market, point := range current {
		if size, allowed := sizes[market.Type]; allowed && subnets[market.Zone] != "" {
			offers = append(offers, drivers.Offer{
				Market: market, Resources: size, SpotPrice: point.Price, OnDemandPrice: onDemand[market.Type], Notice: notice,
				OtherPrice: otherPrice, TransferPrice: transferPrice,
			})
		}
	}
	return p.selection.Offers(offers, need), nil
}

// diskGiB is the size of the root volume that a launch for a need would get.
func (p *Provider) diskGiB(ctx context.Context, need drivers.Resources) int64 {
	room := cloud.RoomGiB(drivers.LaunchSpec{Resources: need})
	if kind := (imageKind{arch: cmp.Or(need.Arch, "amd64"), gpu: cloud.WantsGPU(need)}); p.images[kind] != nil {
		image, _ := p.image(ctx, kind) // the launch will say what is wrong
		for _, volume := range volumes(image, room) {
			if size := volume.Ebs.VolumeSize; size != nil {
				return int64(*size)
			}
		}
	}
	return freeGiB + room
}

func (p *Provider) fetchSpot(ctx context.Context, sizes map[string]drivers.Resources) (map[spot.Market]spot.PricePoint, error) {
	const fewTypes = 50
	query := &ec2.DescribeSpotPriceHistoryInput{StartTime: new(time.Now())}
	if len(sizes) <= fewTypes {
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			query.InstanceTypes = append(query.InstanceTypes, types.InstanceType(name))
		}
	}
	current := map[spot.Market]spot.PricePoint{}
	return current, p.eachSpotPrice(ctx, query, func(market spot.Market, point spot.PricePoint) {
		if point.Time.After(current[market].Time) {
			current[market] = point
		}
	})
}

func (p *Provider) eachSpotPrice(ctx context.Context, query *ec2.DescribeSpotPriceHistoryInput, visit func(spot.Market, spot.PricePoint)) error {
	query.ProductDescriptions = []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"}
	return eachPage(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(p.ec2, query), func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, row := range page.SpotPriceHistory {
			if price, err := strconv.ParseFloat(aws.ToString(row.SpotPrice), 64); err == nil {
				visit(p.market(row.AvailabilityZone, row.InstanceType), spot.PricePoint{Time: aws.ToTime(row.Timestamp), Price: price})
			}
		}
	})
}

// History implements drivers.Historian. EC2 keeps 90 days of prices.
func (p *Provider) History(ctx context.Context, market spot.Market, since time.Time) (spot.History, error) {
	now := time.Now()
	start := now.AddDate(0, 0, -90)
	if since.After(start) {
		start = since
	}
	query := &ec2.DescribeSpotPriceHistoryInput{
		AvailabilityZone: &market.Zone, InstanceTypes: []types.InstanceType{types.InstanceType(market.Type)}, StartTime: &start,
	}
	var prices []spot.PricePoint
	if err := p.eachSpotPrice(ctx, query, func(_ spot.Market, point spot.PricePoint) { prices = append(prices, point) }); err != nil {
		return spot.History{}, err
	}
	return cloud.History(market, prices, since, now), nil
}

// A product is an entry of the Price List.
type product struct {
	Product struct {
		Attributes struct{ InstanceType string }
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				PricePerUnit map[string]json.Number // by currency, of which there is one
			}
		}
	}
}

func (p *Provider) fetchOnDemand(ctx context.Context) (map[string]float64, error) {
	query := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2")}
	for field, value := range map[string]string{
		"regionCode": p.config.Region, "operatingSystem": "Linux", "tenancy": "Shared",
		"preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand",
	} {
		query.Filters = append(query.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value})
	}
	prices := map[string]float64{}
	var malformed error
	err := eachPage(ctx, pricing.NewGetProductsPaginator(p.pricing, query), func(page *pricing.GetProductsOutput) {
		for _, text := range page.PriceList {
			var entry product
			malformed = cmp.Or(malformed, json.Unmarshal([]byte(text), &entry))
			kind := entry.Product.Attributes.InstanceType
			prices[kind] = max(prices[kind], entry.hourly())
		}
	})
	return prices, cmp.Or(err, malformed)
}

func (p product) hourly() (price float64) {
	for _, term := range p.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			for _, amount := range dimension.PricePerUnit {
				value, _ := amount.Float64() // decoding has checked it
				price = max(price, value)
			}
		}
	}
	return price
}

// InterruptionRates implements drivers.InterruptionRater with the monthly bands of the Spot Instance Advisor.
func (p *Provider) InterruptionRates(ctx context.Context, markets []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	advisor, err := p.advisor.Get(ctx, cloud.CatalogAge, p.fetchAdvisor)
	if err != nil {
		return nil, fmt.Errorf("the Spot Instance Advisor: %w", err)
	}
	rates := map[spot.Market]spot.InterruptionRate{}
	for _, market := range markets {
		if rate, ok := advisor.Rate(market); ok {
			rates[market] = rate
		}
	}
	return rates, nil
}

func (p *Provider) fetchAdvisor(ctx context.Context) (*trace.Advisor, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.opts.AdvisorURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := p.ec2.Options().HTTPClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", request.URL.Redacted(), response.Status)
	}
	return trace.ReadAdvisor(response.Body)
}
