package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

type graphQuery struct {
	Query   string `json:"query"`
	Options struct {
		SkipToken string `json:"$skipToken,omitempty"`
	} `json:"options"`
}

// A spotResource is a row of Resource Graph's table of that name.
type spotResource struct {
	SKU        struct{ Name string }
	Properties struct {
		EvictionRate string
		SpotPrices   []struct {
			PriceUSD      json.Number
			EffectiveDate string
		}
	}
}

// spotResources returns the region's rows of a type that meet a further condition.
func (p *Provider) spotResources(ctx context.Context, kind, condition string) (rows []spotResource, err error) {
	query := graphQuery{Query: fmt.Sprintf("SpotResources | where type =~ 'microsoft.compute/%s' and location =~ '%s'%s", kind, p.scope.Region, condition)}
	address := p.managerURL("/providers/Microsoft.ResourceGraph/resources", url.Values{"api-version": {"2022-10-01"}})
	for {
		if err := p.graph.Wait(ctx); err != nil {
			return nil, err
		}
		page, err := call[struct {
			Data      []spotResource
			SkipToken string `json:"$skipToken"`
		}](ctx, p.authorized, address, &query)
		if err != nil {
			return nil, fmt.Errorf("querying Resource Graph: %w", err)
		}
		rows = append(rows, page.Data...)
		query.Options.SkipToken = page.SkipToken
		if page.SkipToken == "" {
			return rows, nil
		}
	}
}

// History implements drivers.Historian. Azure keeps 90 days of prices, which are the same in all zones.
func (p *Provider) History(ctx context.Context, market spot.Market, since time.Time) (spot.History, error) {
	if !plainName.MatchString(market.Type) {
		return spot.History{}, fmt.Errorf("%w: %q is no VM size", drivers.ErrInvalid, market.Type)
	}
	rows, err := p.spotResources(ctx, "skuspotpricehistory/ostype/location", " and properties.osType =~ 'linux' and sku.name =~ '"+market.Type+"'")
	if err != nil {
		return spot.History{}, err
	}
	var prices []spot.PricePoint
	for _, row := range rows {
		for _, record := range row.Properties.SpotPrices {
			at, err := input.ParseTime(record.EffectiveDate)
			if err != nil {
				return spot.History{}, fmt.Errorf("a price of %v: %w", market, err)
			}
			price, _ := record.PriceUSD.Float64() // 0, and so dropped, if absent
			prices = append(prices, spot.PricePoint{Time: at, Price: price})
		}
	}
	return cloud.History(market, prices, since, time.Now()), nil
}

// bandFractions are the middles of Azure's bands. The last has none, and counts as 30%.
var bandFractions = map[string]float64{"0-5": 0.025, "5-10": 0.075, "10-15": 0.125, "15-20": 0.175, "20+": 0.30}

// InterruptionRates implements drivers.InterruptionRater with Azure's bands of evictions per hour.
func (p *Provider) InterruptionRates(ctx context.Context, markets []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	bySize, err := p.rates.Get(ctx, cloud.CatalogAge, func(ctx context.Context) (map[string]spot.InterruptionRate, error) {
		rows, err := p.spotResources(ctx, "skuspotevictionrate/location", "")
		bySize := map[string]spot.InterruptionRate{}
		for _, row := range rows {
			if fraction, known := bandFractions[row.Properties.EvictionRate]; known {
				bySize[strings.ToLower(row.SKU.Name)] = spot.InterruptionRate{Fraction: fraction, Per: time.Hour}
			}
		}
		return bySize, err
	})
	if err != nil {
		return nil, err
	}
	rates := map[spot.Market]spot.InterruptionRate{}
	for _, market := range markets {
		if rate, ok := bySize[strings.ToLower(market.Type)]; ok {
			rates[market] = rate
		}
	}
	return rates, nil
}
