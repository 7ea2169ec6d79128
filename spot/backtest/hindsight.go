package backtest

import (
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/spot"
)

const bestFixed = "best-fixed"

// fixedIntervals are the minutes among which best-fixed chooses. 0 is on notices only.
var fixedIntervals = []time.Duration{1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720, 0}

// contenders returns best-fixed with each interval that is longer than a checkpoint.
func contenders(s strategy, t spot.Task) (all []strategy) {
	for _, minutes := range fixedIntervals {
		if minutes == 0 || t.Checkpoint > 0 && minutes*time.Minute > t.Checkpoint {
			s.schedule, s.inHindsight = spot.Fixed{Interval: minutes * time.Minute}, false
			all = append(all, s)
		}
	}
	return all
}

// pickBestFixed gives best-fixed the outcomes of the one interval that is best over all groups, of those that end every job.
// It returns false if there is none.
func pickBestFixed(trials [][]trial, place int, among []strategy, opts *Options) (time.Duration, bool) {
	means := make([]float64, len(among))
	for _, group := range trials {
		kept := slices.DeleteFunc(slices.Clone(group), func(t trial) bool { return t.outcomes == nil })
		for _, t := range kept {
			for i, o := range t.contenders {
				switch {
				case o.ending != finished:
					means[i] = math.Inf(1)
				case opts.Deadline > 0:
					means[i] += o.cost / float64(len(kept))
				default:
					means[i] += o.wastePct(opts.Task.Work) / float64(len(kept))
				}
			}
		}
	}
	best := slices.Index(means, slices.Min(means))
	for _, t := range slices.Concat(trials...) {
		if t.outcomes != nil {
			t.outcomes[place] = t.contenders[best]
		}
	}
	fixed, _ := among[best].schedule.(spot.Fixed)
	return fixed.Interval, !math.IsInf(means[best], 1)
}

// dalyWithNotice is Daly's interval for only those revocations whose notice does not save the work.
type dalyWithNotice struct{ missed float64 }

func (d dalyWithNotice) Schedule(t spot.Task, f spot.Forecast) []time.Duration {
	if noticeSaves(t) {
		f.MeanLifetime = time.Duration(min(float64(f.MeanLifetime)/max(d.missed, 1e-9), float64(100*longest)))
	}
	return spot.Daly{}.Schedule(t, f)
}

func noticeSaves(t spot.Task) bool { return t.Notice > 0 && t.Notice >= t.Checkpoint }
