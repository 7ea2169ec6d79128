package backtest_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/trace"
	"github.com/tenure/tenure/survival"
)

// These tests guard, on a sample of the starts, the results in docs/spot-results.md.

const auctions, zones, zones2023 = "price-201*/*.gz", "skypilot/availability/1-node/*/*.json", "skypilot/availability/1-node/*2023/*.json"

func readShared(tb testing.TB, pattern string) []spot.History {
	if testing.Short() {
		tb.Skip("replays months of real markets")
	}
	histories, err := trace.ReadFiles(shareddata.Glob(tb, "spot", pattern), trace.Options{})
	require.NoError(tb, err)
	return histories
}

func TestRealWaste(t *testing.T) {
	for pattern, share := range map[string]float64{"price-2015/[mr]*1a*": 0.9, zones2023: 1, "gcp-2019/*.gz": 0.9} {
		opts := backtest.Options{Replay: usualBid(t), Task: dayLong, Only: []string{"default", "daly"}}
		opts.Every = 5 * 367 * time.Minute
		policies := run(t, opts, readShared(t, pattern)...).Policies
		require.Less(t, policies["default"].WastePct, share*policies["daly"].WastePct, pattern)
	}
}

func TestRealCoverage(t *testing.T) {
	for _, pattern := range []string{"price-2016-cli/m*.gz", zones} {
		report, err := backtest.Check(t.Context(), readShared(t, pattern), usualBid(t))
		require.NoError(t, err)
		require.InDelta(t, 0.9825, report.Coverage.Coverage, 0.0075, pattern)
	}
}

func TestRealFailover(t *testing.T) {
	opts := backtest.Options{Task: dayLong, Failover: true, Only: []string{"default", "first-available"}}
	policies := run(t, opts, readShared(t, zones2023)...).Policies
	require.Less(t, policies["default"].WastePct, 0.8*policies["first-available"].WastePct)
}

func TestRealDeadlines(t *testing.T) {
	opts := backtest.Options{Task: spot.Task{Work: 2 * day, Restart: 12 * time.Minute}, Deadline: 60 * time.Hour}
	opts.Every, opts.Only = 5*733*time.Minute, []string{"default", "uniform-progress", "oracle"}
	policies := run(t, opts, readShared(t, zones2023)...).Policies
	require.Zero(t, policies["default"].DeadlineMisses)
	require.Less(t, policies["default"].Cost, 0.95*policies["uniform-progress"].Cost)

	opts.Failover = true
	policies = run(t, opts, readShared(t, zones2023)...).Policies
	require.Less(t, policies["default"].Cost, 1.1*policies["oracle"].Cost)
}

// pooled is the plain baseline: one Kaplan-Meier curve of all earlier launches, 13 minutes apart.
type pooled struct {
	spot.Estimator
	bid          spot.Bid
	starts, ends []time.Time
}

func (p *pooled) Observe(h spot.History) error {
	levels := slices.Clone(h.Prices)
	for _, a := range h.Availability {
		levels = append(levels, spot.PricePoint{Time: a.Time, Price: []float64{9, 1}[min(a.Count, 1)]})
	}
	for start, i := levels[0].Time, 0; start.Before(h.End); start = start.Add(13 * time.Minute) {
		for i+1 < len(levels) && !levels[i+1].Time.After(start) {
			i++
		}
		bid, end := max(p.bid.Price(h.Prices, start, 0), float64(min(1, len(h.Availability)))), h.End.Add(day)
		if fatal := slices.IndexFunc(levels[i:], func(l spot.PricePoint) bool { return l.Price > bid }); fatal >= 0 {
			end = levels[i+fatal].Time
		}
		if end.After(start) {
			p.starts, p.ends = append(p.starts, start), append(p.ends, end)
		}
	}
	return nil
}

func (p *pooled) Forecast(q spot.Query) spot.Forecast {
	var sample survival.Sample
	for i := 0; i < len(p.starts) && p.starts[i].Before(q.Now); i++ {
		lived := min(p.ends[i].Sub(p.starts[i]), q.Now.Sub(p.starts[i]), day)
		sample.Durations, sample.Events = append(sample.Durations, float64(lived/time.Minute)), append(sample.Events, lived < day && !p.ends[i].After(q.Now))
	}
	if curve, err := survival.KaplanMeier(sample); err == nil {
		if minutes, ok := curve.Quantile(0.02); ok {
			return spot.Forecast{SafeTime: time.Duration(minutes) * time.Minute}
		}
	}
	return spot.Forecast{SafeTime: day}
}

// BenchmarkPooledCurve reports the baseline for the safe times of "tenure forecast --check".
func BenchmarkPooledCurve(b *testing.B) {
	for name, pattern := range map[string]string{"auction": auctions, "availability": zones} {
		b.Run(name, func(b *testing.B) {
			opts, histories := usualBid(b), readShared(b, pattern)
			opts.NewEstimator = func() (spot.Estimator, error) { return &pooled{bid: opts.Bid}, nil }
			for b.Loop() {
				report, err := backtest.Check(b.Context(), histories, opts)
				require.NoError(b, err)
				b.ReportMetric(100*report.Coverage.Coverage, "%covered")
				b.ReportMetric(report.MedianSafeMinutes, "median-safe-minutes")
			}
		})
	}
}

func TestRealFirstJobOverRegions(t *testing.T) {
	opts := backtest.Options{Task: spot.Task{Work: 2073 * time.Minute, Restart: 12 * time.Minute}, Deadline: 3110 * time.Minute, Failover: true, Egress: 1}
	opts.Every, opts.WarmUp, opts.OnDemandPrice, opts.Only = opts.Deadline, time.Minute, 82.53, []string{"first-job", "oracle"}
	policies := run(t, opts, readShared(t, "gcp-h100-2025/*.csv")...).Policies
	require.Zero(t, policies["first-job"].DeadlineMisses)
	require.Less(t, policies["first-job"].Cost, 1.04*policies["oracle"].Cost)
}
