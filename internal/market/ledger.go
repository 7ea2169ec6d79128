package market

import (
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

const (
	keptRefusals, keptWarnings = 256, 64
	// Of a run of refusals, one in each refusalSpacing is kept, and the last.
	refusalSpacing = 30 * time.Minute
	// The advertised notice is assumed to come nine times in ten, and is worth assumedWarnings revocations.
	advertisedShare, assumedWarnings = 0.9, 3
)

// Evidence is what is kept of a market beside its instances' lifetimes. It is stored as JSON.
type Evidence struct {
	Market   spot.Market `json:"market"`
	Refusals []time.Time `json:"refusals,omitempty"`
	// Warnings are how long before each revocation its notice came, or 0 if it did not.
	Warnings []time.Duration `json:"warnings,omitempty"`
}

// A Ledger is the Evidence of all markets. Books can share one.
type Ledger struct {
	estimator spot.Estimator
	markets   map[spot.Market]*Evidence
	// warnings are those of each provider's markets, shortest first.
	warnings map[string][]time.Duration
	changed  []*Evidence
}

// NewLedger goes on from stored evidence, and tells the estimator of it.
func NewLedger(estimator spot.Estimator, stored []*Evidence) *Ledger {
	l := &Ledger{estimator: estimator, markets: map[spot.Market]*Evidence{}, warnings: map[string][]time.Duration{}}
	for _, e := range stored {
		if len(e.Refusals) > 0 && estimator.Observe(spot.History{Market: e.Market, Refusals: e.Refusals}) != nil {
			continue // a damaged record only makes the forecast poorer
		}
		l.markets[e.Market] = &Evidence{e.Market, slices.Clone(e.Refusals), slices.Clone(e.Warnings)}
		l.sortWarnings(e.Market.Provider)
	}
	return l
}

// Keep makes the Book use a ledger in place of its own.
func (b *Book) Keep(l *Ledger) { b.ledger = l }

// Changed returns, once, the evidence that must be stored.
func (l *Ledger) Changed() []*Evidence {
	changed := l.changed
	l.changed = nil
	return changed
}

func (l *Ledger) edit(market spot.Market) *Evidence {
	if l.markets[market] == nil {
		l.markets[market] = &Evidence{Market: market}
	}
	if !slices.Contains(l.changed, l.markets[market]) {
		l.changed = append(l.changed, l.markets[market])
	}
	return l.markets[market]
}

func (l *Ledger) refused(market spot.Market, now time.Time) {
	e := l.edit(market)
	n := len(e.Refusals)
	if n > 0 && !now.After(e.Refusals[n-1]) {
		return // as on a simulator's clock, which starts again with each run
	}
	if n > 1 && now.Sub(e.Refusals[n-2]) < refusalSpacing {
		n--
	}
	e.Refusals = append(e.Refusals[max(0, n+1-keptRefusals):n], now)
	_ = l.estimator.Observe(spot.History{Market: market, Refusals: []time.Time{now}}) // at worst the forecast is poorer
}

// Warned records how long before a revocation its notice came, which is 0 if it never did.
func (l *Ledger) Warned(market spot.Market, warning time.Duration) {
	e := l.edit(market)
	e.Warnings = append(e.Warnings[max(0, len(e.Warnings)+1-keptWarnings):], warning)
	l.sortWarnings(market.Provider)
}

func (l *Ledger) sortWarnings(provider string) {
	var all []time.Duration
	for market, e := range l.markets {
		if market.Provider == provider {
			all = append(all, e.Warnings...)
		}
	}
	slices.Sort(all)
	l.warnings[provider] = all
}

// notice returns the warning to plan on, and the share of revocations that will leave less time than a checkpoint takes.
func (l *Ledger) notice(offer drivers.Offer, checkpoint time.Duration) (notice time.Duration, missed float64) {
	warnings := l.warnings[offer.Market.Provider]
	late, _ := slices.BinarySearch(warnings, max(checkpoint, 1))
	inTime := float64(len(warnings) - late)
	switch {
	case offer.Notice > 0 && offer.Notice >= checkpoint:
		notice, inTime = offer.Notice, inTime+advertisedShare*assumedWarnings
	case inTime > 0:
		notice = warnings[late]
	default:
		return offer.Notice, 0
	}
	return notice, 1 - inTime/float64(len(warnings)+assumedWarnings)
}
