package market

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

var (
	start   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	dayLong = Demand{Task: spot.Task{Work: 24 * time.Hour, Checkpoint: time.Minute, Restart: 3 * time.Minute, Startup: 3 * time.Minute}}
)

// A shop has had the same prices for weeks.
type shop struct {
	drivers.Provider
	offers  []drivers.Offer
	chances map[spot.Market]float64
}

func (shop) Name() string   { return "shop" }
func (shop) HasAgent() bool { return true }

func (s shop) Offers(context.Context, drivers.Resources) ([]drivers.Offer, error) {
	return s.offers, nil
}

func (s shop) History(_ context.Context, m spot.Market, since time.Time) (spot.History, error) {
	return spot.History{Prices: []spot.PricePoint{{Time: since, Price: 1}}, End: start}, nil
}

func (s shop) LaunchChances(context.Context, []spot.Market) (map[spot.Market]float64, error) {
	return s.chances, nil
}

func offer(zone string) drivers.Offer {
	return drivers.Offer{Market: spot.Market{Provider: "shop", Zone: zone}, SpotPrice: 1, OnDemandPrice: 3, Notice: 2 * time.Minute}
}

func surveyed(t *testing.T, s shop) *Book {
	b := NewBook(new(spot.Model), []string{s.Name()}, false)
	require.NoError(t, b.Learn(Ask(t.Context(), []drivers.Provider{s}, start, b.Question([]Need{{}}, nil))))
	return b
}

func TestDisksAndTransferCountInTheRanking(t *testing.T) {
	plain, disk, far := offer("plain"), offer("disk"), offer("far")
	disk.SpotPrice, disk.OnDemandPrice, disk.OtherPrice = 0.9, 2.9, 0.2
	far.SpotPrice, far.OnDemandPrice, far.TransferPrice = 0.95, 2.95, 0.02
	b := surveyed(t, shop{offers: []drivers.Offer{disk, far, plain}})
	for _, d := range []Demand{dayLong, {Task: dayLong.Task, OnDemand: true}} {
		require.Equal(t, far, b.Rank(start, d)[0].Offer)
		d.Restored = 100
		require.Equal(t, plain, b.Rank(start, d)[0].Offer)
	}
}

func TestABidDoesNotHideTheRiskOfAShortage(t *testing.T) {
	b, capped := surveyed(t, shop{offers: []drivers.Offer{offer("a")}}), dayLong
	capped.Bidding.Everywhere = true
	capped.Bidding.Bid, _ = spot.ParseBid("1.3x")
	with, without := b.Rank(start, capped)[0].Choice, b.Rank(start, dayLong)[0].Choice
	require.Equal(t, 1.3, with.Forecast.BidPrice)
	require.Equal(t, without.Time, with.Time)
}

func TestPublishedChancesShapeTheExpectedShortage(t *testing.T) {
	a, z := offer("a"), offer("z")
	b := surveyed(t, shop{offers: []drivers.Offer{a, z}, chances: map[spot.Market]float64{a.Market: 0.9, z.Market: 0.1}})
	require.InDelta(t, 0.2, b.Forecast(start, a, dayLong, time.Time{}).Forecast.Shortage, 1e-9)
	require.InDelta(t, 0.6, b.Forecast(start, z, dayLong, time.Time{}).Forecast.Shortage, 1e-9)
}

func TestNoticesAreLearntByProvider(t *testing.T) {
	l, a, other := NewLedger(new(spot.Model), nil), offer("a"), offer("a")
	other.Market.Provider = "other"
	missed := func(o drivers.Offer, checkpoint time.Duration) float64 {
		notice, missed := l.notice(o, checkpoint)
		if notice < checkpoint {
			return 1
		}
		return missed
	}
	require.InDelta(t, 0.1, missed(a, time.Minute), 1e-9)
	require.Equal(t, 1.0, missed(a, 5*time.Minute))
	for i := range 60 {
		l.Warned(offer("z").Market, []time.Duration{0, 30 * time.Second, 10 * time.Minute}[i%3])
	}
	require.InDelta(t, 1.0/3, missed(a, 10*time.Second), 0.03)
	require.InDelta(t, 2.0/3, missed(a, time.Minute), 0.03)
	require.InDelta(t, 2.0/3, missed(a, 5*time.Minute), 0.03, "longer than advertised")
	require.InDelta(t, 0.1, missed(other, time.Minute), 1e-9)
}

// The record is as the state database holds it, and must open in every later release.
func TestStoredEvidenceOpens(t *testing.T) {
	const stored = `{"market":{"provider":"shop","zone":"a"},"refusals":["2025-12-31T23:58:00Z"],"warnings":[0,120000000000]}`
	var e Evidence
	require.NoError(t, json.Unmarshal([]byte(stored), &e))
	var model spot.Model
	l := NewLedger(&model, []*Evidence{&e})
	_, missed := l.notice(offer("a"), time.Minute)
	require.InDelta(t, 1-3.7/5, missed, 1e-9)
	require.Zero(t, model.Forecast(spot.Query{Market: e.Market, Now: start}).SafeTime)

	for i := range time.Duration(10_000) {
		l.refused(e.Market, start.Add(i*time.Minute))
	}
	kept := l.Changed()[0].Refusals
	require.Len(t, kept, keptRefusals)
	require.Equal(t, start.Add(9999*time.Minute), kept[keptRefusals-1])
	require.Greater(t, kept[keptRefusals-1].Sub(kept[0]), 4*24*time.Hour)
}
