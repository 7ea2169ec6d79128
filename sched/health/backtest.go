package health

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const warmUp = 14 * day

// A Score says how well an [OutageModel] would have predicted the next day.
// For Brier scores, lower is better.
type Score struct {
	// Predictions is the number of node-days, and Failures how many saw an outage start.
	Predictions int `json:"predictions"`
	Failures    int `json:"failures"`
	// Brier is the model's mean squared error.
	Brier float64 `json:"brier"`
	// ConstantBrier is that of one rate for all of a fleet's nodes: its failures per node-day up to then.
	ConstantBrier float64 `json:"constant_brier"`
	// HindsightBrier is that of each fleet's best constant, which nobody could have known.
	HindsightBrier float64 `json:"hindsight_brier"`
	// AUC is the chance that a node-day with a failure was rated above one of the
	// same fleet without. It is 0.5 for guessing, and where there are not both kinds.
	AUC float64 `json:"auc"`
}

// A prediction is one probability given to some node-days, of which some failed.
type prediction struct{ p, survived, failed float64 }

func (p prediction) squaredError(q float64) float64 { return p.survived*q*q + p.failed*(1-q)*(1-q) }

// Backtest walks through each fleet's outages a day at a time, after two weeks.
// Each day it fits a model to what was known, and predicts for the nodes that are
// up. Nodes that have not failed yet take part only if the fleet has a Size.
func Backtest(fleets []Fleet) Score {
	var score Score
	var ranked float64 // failures, weighting each fleet's AUC
	for _, fleet := range fleets {
		predictions, constantError := walkForward(fleet)
		var total prediction
		for _, p := range predictions {
			total.survived, total.failed = total.survived+p.survived, total.failed+p.failed
			score.Brier += p.squaredError(p.p)
		}
		score.Predictions += int(total.survived + total.failed)
		score.Failures += int(total.failed)
		score.ConstantBrier += constantError
		if total.failed > 0 && total.survived > 0 {
			score.HindsightBrier += total.squaredError(total.failed / (total.failed + total.survived))
			score.AUC += orderedPairs(predictions) / total.survived
			ranked += total.failed
		}
	}
	n := float64(max(score.Predictions, 1))
	score.Brier, score.ConstantBrier, score.HindsightBrier = score.Brier/n, score.ConstantBrier/n, score.HindsightBrier/n
	score.AUC /= ranked
	if ranked == 0 {
		score.AUC = 0.5
	}
	return score
}

func walkForward(fleet Fleet) (predictions []prediction, constantError float64) {
	tl := newTimeline(fleet)
	var lastStart time.Time // a log says nothing of the time after it
	for _, o := range fleet.Outages {
		if o.Start.After(lastStart) {
			lastStart = o.Start
		}
	}
	var sofar prediction
	for now := tl.first; !now.Add(day).After(lastStart); now = now.Add(day) {
		today := tl.predictDay(now)
		constant := sofar.failed / math.Max(sofar.failed+sofar.survived, 1)
		for _, p := range today {
			sofar.survived, sofar.failed = sofar.survived+p.survived, sofar.failed+p.failed
			if now.Sub(tl.first) >= warmUp {
				constantError += p.squaredError(constant)
				predictions = append(predictions, p)
			}
		}
	}
	return predictions, constantError
}

func (tl timeline) predictDay(now time.Time) []prediction {
	m := tl.fit(now)
	var today []prediction
	unseen := prediction{p: -math.Expm1(-m.firstFault)}
	for _, name := range tl.names {
		outages := tl.outages[name]
		next := firstAfter(outages, now)
		failed := 0.0
		if next < len(outages) && !outages[next].Start.After(now.Add(day)) {
			failed = 1
		}
		if n := m.nodes[name]; n == nil {
			unseen.failed += failed
		} else if !n.down {
			today = append(today, prediction{m.Probability(name, day), 1 - failed, failed})
		}
	}
	if tl.size > 0 {
		unseen.survived = max(float64(tl.size-len(m.nodes))-unseen.failed, 0)
		today = append(today, unseen)
	}
	return today
}

// orderedPairs counts the pairs in which the failure had the higher probability, and ties as half.
func orderedPairs(predictions []prediction) float64 {
	slices.SortFunc(predictions, func(a, b prediction) int { return cmp.Compare(a.p, b.p) })
	var pairs, below float64
	for i := 0; i < len(predictions); {
		tie := prediction{p: predictions[i].p}
		for ; i < len(predictions) && predictions[i].p == tie.p; i++ {
			tie.survived, tie.failed = tie.survived+predictions[i].survived, tie.failed+predictions[i].failed
		}
		pairs += tie.failed * (below + tie.survived/2)
		below += tie.survived
	}
	return pairs
}
