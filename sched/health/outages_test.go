package health_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/health"
)

const day = 24 * time.Hour

// poisson gives 200 nodes a year of outages, an hour each, at their rates per day.
func poisson(seed uint64, rate func(node int) float64) health.Fleet {
	r := rand.New(rand.NewPCG(seed, 1))
	fleet := health.Fleet{Size: 200}
	for node := range fleet.Size {
		for t := 0.0; ; t += 1.0 / 24 {
			if t += r.ExpFloat64() / rate(node); t > 365 {
				break
			}
			start := noon.Add(time.Duration(t * float64(day)))
			fleet.Outages = append(fleet.Outages, health.Outage{Node: strconv.Itoa(node), Start: start, End: start.Add(time.Hour)})
		}
	}
	return fleet
}

func fewAreFrail(node int) float64 {
	if node < 20 {
		return 0.3
	}
	return 0.02
}

func TestModelRecoversAConstantRate(t *testing.T) {
	model := health.NewOutageModel(poisson(1, func(int) float64 { return 0.05 }), noon.Add(365*day))
	var sum, up float64
	for _, node := range model.Nodes() {
		if p := model.Probability(node, day); p < 1 {
			sum, up = sum+p, up+1
		}
	}
	require.InEpsilon(t, 1-math.Exp(-0.05), sum/up, 0.1)
}

func TestBacktestFindsFrailNodesAndNothingInNoise(t *testing.T) {
	mixed := health.Backtest([]health.Fleet{poisson(2, fewAreFrail)})
	require.Less(t, mixed.Brier, 0.92*mixed.HindsightBrier)
	require.InDelta(t, 0.75, mixed.AUC, 0.03) // frail nodes have 59% of the failures and 8% of the calm days

	alike := health.Backtest([]health.Fleet{poisson(3, func(int) float64 { return 0.05 })})
	require.InDelta(t, 0.5, alike.AUC, 0.02)
	require.InEpsilon(t, 0.0488*(1-0.0488), alike.HindsightBrier, 0.05)
	require.InEpsilon(t, alike.ConstantBrier, alike.Brier, 0.02)
	require.Equal(t, health.Score{AUC: 0.5}, health.Backtest([]health.Fleet{{}}))
}

func TestTheFutureChangesNoPrediction(t *testing.T) {
	whole := poisson(4, fewAreFrail)
	for _, cut := range whole.Outages[:20] {
		now := cut.Start.Add(time.Minute)
		known := health.Fleet{Size: whole.Size}
		for _, o := range whole.Outages {
			if o.End.After(now) {
				o.End = time.Time{}
			}
			if !o.Start.After(now) {
				known.Outages = append(known.Outages, o)
			}
		}
		a, b := health.NewOutageModel(whole, now), health.NewOutageModel(known, now)
		require.Equal(t, a, b)
		require.Equal(t, 1.0, a.Probability(cut.Node, day))
	}
}

func TestOverlappingOutagesCountOnce(t *testing.T) {
	once := poisson(5, fewAreFrail)
	twice := health.Fleet{Size: once.Size}
	for _, o := range once.Outages {
		twice.Outages = append(twice.Outages, health.Outage{o.Node, o.Start.Add(time.Minute), o.End}, health.Outage{o.Node, o.Start, o.End.Add(-time.Minute)})
	}
	now := noon.Add(400 * day)
	require.Equal(t, health.NewOutageModel(once, now), health.NewOutageModel(twice, now))
}

func TestCurveAndRiskAgreeWithProbability(t *testing.T) {
	now := noon.Add(366 * day)
	model := health.NewOutageModel(poisson(6, fewAreFrail), now)
	for _, node := range []string{"0", "100", "never failed"} {
		for _, horizon := range []time.Duration{time.Hour, day, 30 * day} {
			p := model.Probability(node, horizon)
			require.InEpsilon(t, p, 1-model.Curve(node).At(horizon.Seconds()), 0.02)
			require.Equal(t, p, health.Assess(health.Node{Name: node, Outages: model}, now, health.Options{Horizon: horizon}).Score)
		}
	}
}
