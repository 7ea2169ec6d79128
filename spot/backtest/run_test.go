package backtest_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/internal/synth"
)

const day = 24 * time.Hour

var dayLong = spot.Task{Work: day, Checkpoint: 10 * time.Minute, Restart: 10 * time.Minute}

func usualBid(tb testing.TB) backtest.Replay {
	bid, err := spot.ParseBid("1.1x")
	require.NoError(tb, err)
	return backtest.Replay{Bid: bid}
}

func run(tb testing.TB, opts backtest.Options, histories ...spot.History) *backtest.Report {
	tb.Helper()
	report, err := backtest.Run(tb.Context(), histories, opts)
	require.NoError(tb, err)
	return report
}

// outages returns a market of 100 hours that goes down and up in turn at the given minutes.
func outages(minutes ...int) spot.History {
	h := spot.History{Availability: []spot.AvailabilityPoint{{Time: synth.Start, Count: 1}}, End: synth.Start.Add(100 * time.Hour)}
	for i, minute := range minutes {
		h.Availability = append(h.Availability, spot.AvailabilityPoint{Time: synth.Start.Add(time.Duration(minute) * time.Minute), Count: i % 2})
	}
	return h
}

func TestOneJobWorkedByHand(t *testing.T) {
	opts := backtest.Options{Task: dayLong, Starts: []time.Time{synth.Start}}
	opts.Task.Work = 3 * time.Hour
	check := func(policy string, billed, checkpoints float64) {
		t.Helper()
		got := run(t, opts, outages(100, 160)).Policies[policy]
		require.InDelta(t, billed/60, got.Cost, 1e-9)
		require.InDelta(t, 100*(billed-180)/180, got.WastePct, 1e-9)
		require.InDelta(t, billed/60+1, got.Hours, 1e-9)
		require.Equal(t, [2]float64{checkpoints, 1}, [2]float64{got.Checkpoints, got.Revocations})
	}
	check("fixed-60m", 100+10+120+10, 2) // 60 minutes are saved and 30 lost
	check("oracle", 100+10+90, 1)
	opts.Task.Notice = 15 * time.Minute
	check("fixed-60m", 100+10+105+10, 3) // the notice saves 15 more
}

func TestWasteOnExponentialLifetimesMatchesTheClosedForm(t *testing.T) {
	const mean = 240.0
	h := synth.Availability("a", 1, 4000*day, mean*time.Minute, time.Minute)
	opts := backtest.Options{Replay: backtest.Replay{Every: 2 * day}, Task: dayLong, Only: []string{"fixed-30m", "fixed-60m", "fixed-120m"}}
	report := run(t, opts, h)
	for name, interval := range map[string]float64{"fixed-30m": 30, "fixed-60m": 60, "fixed-120m": 120} {
		minutes := mean * math.Exp(10/mean) * ((1440/interval-1)*math.Expm1((interval+10)/mean) + math.Expm1(interval/mean))
		want, got := 100*(minutes-1440)/1440, report.Policies[name]
		require.InEpsilon(t, want, got.WastePct, 0.02, name)
		require.InDelta(t, want, got.WastePct, got.WasteCI.High-got.WasteCI.Low, name)
		require.Less(t, got.WasteCI.High-got.WasteCI.Low, 0.1*want, name)
	}
}

// A recorder notes every forecast. Each decision is a function of those, and of the job's own past.
type recorder struct {
	spot.Estimator
	until time.Time
	log   *forecastLog
}

type forecastLog struct {
	sync.Mutex
	queries   []spot.Query
	forecasts []spot.Forecast
}

func (r recorder) Forecast(q spot.Query) spot.Forecast {
	f := r.Estimator.Forecast(q)
	r.log.Lock()
	defer r.log.Unlock()
	if q.Now.Before(r.until) {
		r.log.queries, r.log.forecasts = append(r.log.queries, q), append(r.log.forecasts, f)
	}
	return f
}

func TestRewritingTheFutureChangesNoEarlierDecision(t *testing.T) {
	cut := synth.Start.Add(11 * day)
	replay := func(future uint64, deadline time.Duration) (*forecastLog, *backtest.Report) {
		var histories []spot.History
		for seed, zone := range []string{"a", "b"} {
			h := synth.Until(synth.Prices(zone, uint64(seed), 20*day, 5*time.Minute), cut)
			other := synth.Prices(zone, future+uint64(seed), 20*day, 5*time.Minute)
			h.Prices, h.End = append(h.Prices, other.Prices[len(synth.Until(other, cut).Prices):]...), other.End
			histories = append(histories, h)
		}
		log := new(forecastLog)
		opts := backtest.Options{Replay: usualBid(t), Task: dayLong, Failover: true, Deadline: deadline, Only: []string{"default", "daly", "safe-time"}}
		opts.Starts = []time.Time{cut.Add(-22 * time.Hour), cut.Add(-9 * time.Hour)}
		opts.NewEstimator = func() (spot.Estimator, error) {
			model, err := spot.NewModel(spot.ModelOptions{})
			return recorder{model, cut, log}, err
		}
		return log, run(t, opts, histories...)
	}
	for _, deadline := range []time.Duration{0, 27 * time.Hour} {
		one, oneReport := replay(10, deadline)
		other, otherReport := replay(20, deadline)
		require.Greater(t, len(one.queries), 30)
		require.Equal(t, one, other)
		require.NotEqual(t, oneReport.Policies["default"].Cost, otherReport.Policies["default"].Cost)
	}
}

func TestFailoverLearnsWhichZoneLasts(t *testing.T) {
	opts := backtest.Options{Replay: backtest.Replay{Every: day}, Task: dayLong, Failover: true}
	opts.Only = []string{"default", "first-available", "own-launches", "oracle"}
	report := run(t, opts, synth.Availability("flaky", 1, 30*day, time.Hour, 5*time.Minute), synth.Availability("steady", 2, 30*day, day, time.Hour))
	require.Len(t, report.Markets, 1)
	waste := func(name string) float64 { return report.Policies[name].WastePct }
	require.Less(t, waste("oracle"), waste("default"))
	require.Less(t, waste("default"), 0.9*waste("first-available"))
	require.Less(t, waste("default"), waste("own-launches"))
	require.Positive(t, report.Policies["first-available"].ExtraWasteCI.Low)
}

func TestAJobLeavesAMarketThatStaysDear(t *testing.T) {
	market := func(zone string, first, later float64) spot.History {
		prices := []spot.PricePoint{{Time: synth.Start, Price: first}, {Time: synth.Start.Add(time.Hour), Price: later}}
		return spot.History{Market: spot.Market{Zone: zone}, Prices: prices, End: synth.Start.Add(3 * day)}
	}
	opts := backtest.Options{Replay: usualBid(t), Task: dayLong, Failover: true, Starts: []time.Time{synth.Start}}
	policies := run(t, opts, market("a", 1, 1), market("b", 2, 0.5)).Policies
	require.Equal(t, 1.0, policies["default"].Migrations)
	require.Less(t, policies["default"].Cost, 0.7*policies["cheapest-now"].Cost)
	require.Less(t, policies["oracle"].Cost, policies["default"].Cost)
}

func TestLifetimesAreSplitIntoLearningAndTesting(t *testing.T) {
	var histories [2]spot.History
	for i := range 200 {
		h := &histories[i%2]
		h.Market.Zone = "ab"[i%2:][:1]
		h.Lifetimes = append(h.Lifetimes, spot.Lifetime{Start: synth.Start.Add(time.Duration(i) * time.Hour), Duration: 12*time.Hour + time.Minute, Revoked: true})
	}
	opts := backtest.Options{Replay: backtest.Replay{Every: 50 * day}, Task: dayLong}
	report := run(t, opts, histories[:]...)
	require.Len(t, report.Markets, 1)
	require.Less(t, report.Policies["default"].WastePct, 0.6*report.Policies["daly"].WastePct, "it learns when the end comes")
}

func TestWhatCannotBeReplayedIsExplained(t *testing.T) {
	good := synth.Availability("good", 1, 20*day, day, time.Hour)
	report := run(t, backtest.Options{Task: dayLong, Only: []string{"daly"}}, good, spot.History{Market: spot.Market{Zone: "empty"}}, outages(1))
	require.Len(t, report.Skipped, 2)
	require.Positive(t, report.Dropped)

	for _, c := range []struct {
		opts backtest.Options
		want error
	}{
		{backtest.Options{}, spot.ErrInvalid},
		{backtest.Options{Task: dayLong, Deadline: day}, spot.ErrDeadline},
		{backtest.Options{Task: dayLong, Only: []string{"best"}}, spot.ErrInvalid},
		{backtest.Options{Task: dayLong, Checkpoints: map[string]spot.CheckpointPolicy{"daly": spot.Daly{}}}, spot.ErrInvalid},
		{backtest.Options{Task: spot.Task{Work: 30 * day}}, backtest.ErrNoHistory},
	} {
		_, err := backtest.Run(t.Context(), []spot.History{good}, c.opts)
		require.ErrorIs(t, err, c.want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := backtest.Run(ctx, []spot.History{good}, backtest.Options{Task: dayLong})
	require.ErrorIs(t, err, context.Canceled)
}

func TestSafeTimesKeepTheirPromise(t *testing.T) {
	for _, confidence := range []float64{0.9, 0.98} {
		opts := usualBid(t)
		opts.NewEstimator = func() (spot.Estimator, error) { return spot.NewModel(spot.ModelOptions{Confidence: confidence}) }
		histories := []spot.History{synth.Prices("a", 1, 70*day, 10*time.Minute), synth.Availability("b", 1, 70*day, 8*time.Hour, time.Hour)}
		report, err := backtest.Check(t.Context(), histories, opts)
		require.NoError(t, err)
		for _, m := range report.Markets {
			require.InDelta(t, confidence, m.Coverage.Coverage, 0.4*(1-confidence), m.Market)
			require.Positive(t, m.MedianSafeMinutes)
		}
		require.Greater(t, slices.Min(report.Week.SuccessRates[0][:]), 0.5)
	}
}
