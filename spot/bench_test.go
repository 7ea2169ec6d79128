package spot_test

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

// BenchmarkPaperScale generates 21 million prices in 312 markets, draws cases
// for five bids from all of them, and makes 1,362,816 calibrated forecasts, an
// hour apart. Each core works on one market at a time. "tenth" has a tenth of
// the history in each market, and a tenth of the forecasts.
func BenchmarkPaperScale(b *testing.B) {
	const markets, forecasts, span, gap = 312, 1_362_816, 640 * day, 820 * time.Second
	var bids []spot.Bid
	for _, text := range []string{"current", "1.1x", "1.2x", "1.3x", "on-demand"} {
		bids = append(bids, bid(b, text))
	}
	for _, scale := range []struct {
		name    string
		divisor int
	}{{"tenth", 10}, {"full", 1}} {
		b.Run(scale.name, func(b *testing.B) {
			var records, cases, made atomic.Int64
			for b.Loop() {
				var workers errgroup.Group
				workers.SetLimit(runtime.GOMAXPROCS(0))
				for seed := range uint64(markets) {
					workers.Go(func() error {
						h := synth.Prices("a", seed, span/time.Duration(scale.divisor), gap)
						m := model(b, h)
						for i := range forecasts / markets / scale.divisor {
							now := h.End.Add(-time.Duration(i/len(bids)) * time.Hour)
							if m.Forecast(spot.Query{Market: h.Market, Now: now, Bid: bids[i%len(bids)], OnDemandPrice: 0.35}).Prior {
								return fmt.Errorf("market %d has no cases at %v", seed, now)
							}
							made.Add(1)
						}
						records.Add(int64(len(h.Prices)))
						cases.Add(int64(m.CasesDrawn()))
						return nil
					})
				}
				require.NoError(b, workers.Wait())
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/(1<<20), "MiB")
			b.ReportMetric(float64(records.Load())/float64(b.N), "records")
			b.ReportMetric(float64(cases.Load())/float64(b.N), "cases")
			b.ReportMetric(float64(made.Load())/float64(b.N), "forecasts")
		})
	}
}

// BenchmarkLaunchDecision forecasts and ranks 100 auction pools with six weeks
// of prices. "cold" is the first decision, which also reads the histories, draws
// the cases and replays the calibration.
func BenchmarkLaunchDecision(b *testing.B) {
	var histories []spot.History
	for seed := range uint64(100) {
		histories = append(histories, synth.Prices(fmt.Sprint(seed), seed, 42*day, 820*time.Second))
	}
	rule := bid(b, "1.1x")
	decide := func(m *spot.Model) {
		pools := make([]spot.Pool, len(histories))
		for i, h := range histories {
			forecast := m.Forecast(spot.Query{Market: h.Market, Now: h.End, Bid: rule})
			pools[i] = spot.Pool{Market: h.Market, Price: h.Prices[len(h.Prices)-1].Price, Forecast: forecast}
		}
		new(spot.Chooser).Rank(histories[0].End, dayLong, pools)
	}
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			decide(model(b, histories...))
		}
	})
	b.Run("warm", func(b *testing.B) {
		m := model(b, histories...)
		decide(m)
		for b.Loop() {
			decide(m)
		}
	})
}
