package drivertest

import (
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

func checkOffers(t *trial) {
	_, hasSpot := t.offer(false)
	if _, hasOnDemand := t.offer(true); !hasSpot && !hasOnDemand {
		t.Fatalf("none of the %d offers fits the options and has a price", len(t.offers))
	}
	seen := map[spot.Market]bool{}
	for _, offer := range t.offers {
		switch {
		case t.provider.Name() == "" || offer.Market.Provider != t.provider.Name():
			t.Errorf("provider %q offers the market %+v", t.provider.Name(), offer.Market)
		case seen[offer.Market]:
			t.Errorf("%v is offered twice", offer.Market)
		case !offer.Resources.Covers(t.opts.Need):
			t.Errorf("%v has %+v, less than the need %+v", offer.Market, offer.Resources, t.opts.Need)
		case !(offer.SpotPrice >= 0 && offer.OnDemandPrice >= 0) || offer.Notice < 0:
			t.Errorf("%v has a negative price or notice: %+v", offer.Market, offer)
		}
		seen[offer.Market] = true
	}

	huge := drivers.Resources{CPUs: 1e6, Memory: 1 << 60}
	t.await("list offers for a huge need", func(ctx context.Context) (bool, error) {
		offers, err := t.provider.Offers(ctx, huge)
		if i := slices.IndexFunc(offers, func(o drivers.Offer) bool { return !o.Resources.Covers(huge) }); i >= 0 {
			t.Errorf("%+v is offered for the need %+v", offers[i], huge)
		}
		return true, err
	})
}

func checkHistory(t *trial) {
	historian, ok := drivers.As[drivers.Historian](t.provider)
	if !ok {
		t.Skip("the provider is no Historian")
	}
	now := time.Now
	if simulator, ok := drivers.As[drivers.Simulator](t.provider); ok {
		now = simulator.Now
	}
	market, since := t.spec(false).Market, now().Add(-7*24*time.Hour)
	var history spot.History
	t.await("fetch history", func(ctx context.Context) (_ bool, err error) {
		history, err = historian.History(ctx, market, since)
		return true, err
	})
	if history.Market != market || history.End.After(now()) {
		t.Errorf("the history of %v is that of %v, and ends at %v", market, history.Market, history.End)
	}
	for i, point := range history.Prices {
		switch {
		case !(point.Price > 0) || point.Time.After(history.End):
			t.Errorf("price %d is %+v in a history that ends at %v", i, point, history.End)
		case i > 0 && !point.Time.After(history.Prices[i-1].Time):
			t.Errorf("price %d is not later than the one before it", i)
		case i > 0 && !point.Time.After(since):
			t.Errorf("price %d was replaced before the history's start", i-1)
		}
	}
}

func checkInterruptionRates(t *trial) {
	rater, ok := drivers.As[drivers.InterruptionRater](t.provider)
	if !ok {
		t.Skip("the provider is no InterruptionRater")
	}
	asked := t.spec(false).Market
	t.await("fetch rates", func(ctx context.Context) (bool, error) {
		rates, err := rater.InterruptionRates(ctx, []spot.Market{asked})
		for market, rate := range rates {
			if market != asked || !(rate.Fraction >= 0 && rate.Fraction <= 1) || rate.Per <= 0 {
				t.Errorf("asked for the rate of %v; got %+v for %v", asked, rate, market)
			}
		}
		return true, err
	})
}
