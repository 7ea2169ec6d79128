package backtest

import (
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// Coverage is how well safe times kept their promise.
type Coverage struct {
	// Coverage is the share of test launches that lived for their safe time. A
	// safe time of 0 is always covered, so read it together with the median.
	Coverage          float64 `json:"coverage"`
	MedianSafeMinutes float64 `json:"median_safe_minutes"`
	Launches          int     `json:"launches"`
}

// A CheckReport is the Coverage of all test launches, and of each market's.
type CheckReport struct {
	Coverage
	Markets []MarketCoverage `json:"markets"`
	// Week tests the matrix of spot.Model.Week, drawn anew each week, on the same
	// launches. It is nil for an estimator without that method.
	Week *WeekCoverage `json:"week,omitempty"`
	// Skipped says which histories could not be tested, and why.
	Skipped []string `json:"skipped,omitempty"`
}

// WeekCoverage is the Coverage of a matrix of safe times by day and hour.
type WeekCoverage struct {
	Coverage
	// SuccessRates is the coverage of each cell, from Sunday 00:00 UTC, or -1 where no launch was tested.
	SuccessRates [7][24]float64 `json:"success_rates"`
}

// A MarketCoverage is the Coverage of one market.
type MarketCoverage struct {
	Market string `json:"market"`
	Coverage
}

// A promise is the safe time given to one test launch.
type promise struct {
	at   time.Time
	safe time.Duration
	kept bool
}

// Check launches an imaginary instance at regular times of each history, and
// counts how many outlive their forecast's safe time. A launch is left out if
// the history ends before its safe time does.
//
// Histories with nothing but lifetimes are pooled by provider, and the second half of these are the test launches.
func Check(ctx context.Context, histories []spot.History, opts Replay) (*CheckReport, error) {
	if err := opts.prepare(65 * time.Minute); err != nil {
		return nil, err
	}
	markets, skipped, err := openMarkets(histories, opts)
	if err != nil {
		return nil, err
	}
	promises, weekly := make([][]promise, len(markets)), make([][]promise, len(markets))
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, m := range markets {
		workers.Go(func() (err error) {
			if m.estimator, err = opts.NewEstimator(); err != nil {
				return err
			}
			promises[i], weekly[i], err = m.promises(ctx, opts.Every)
			m.estimator = nil // its cases can be large
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	report := &CheckReport{Skipped: skipped}
	for i, m := range markets {
		if name := m.history.Market.String(); len(promises[i]) > 0 {
			report.Markets = append(report.Markets, MarketCoverage{name, coverage(promises[i])})
		} else {
			report.Skipped = append(report.Skipped, name+": no test launch has a known outcome")
		}
	}
	if len(report.Markets) == 0 {
		return nil, noHistory(report.Skipped)
	}
	report.Coverage = coverage(slices.Concat(promises...))
	if all := slices.Concat(weekly...); len(all) > 0 {
		report.Week = &WeekCoverage{coverage(all), successRates(all)}
	}
	return report, nil
}

// promises returns those of the forecasts, and those of the weekly matrix.
func (m *market) promises(ctx context.Context, every time.Duration) (promises, weekly []promise, _ error) {
	if err := m.estimator.Observe(m.history); err != nil {
		return nil, nil, err
	}
	model, hasWeek := m.estimator.(interface {
		Week(spot.Query) [7][24]time.Duration
	})
	var week [7][24]time.Duration
	redraw := m.from
	// test is given a launch, how long it was watched for, and how long it lived if it was revoked.
	test := func(t instant, watched, lived time.Duration) {
		q := m.query(t, t)
		if safe := m.estimator.Forecast(q).SafeTime; safe <= watched {
			promises = append(promises, promise{q.Now, safe, lived >= safe})
		}
		if hasWeek && t >= redraw {
			week, redraw = model.Week(q), t+7*day
		}
		if safe := week[q.Now.Weekday()][q.Now.Hour()]; hasWeek && safe <= watched {
			weekly = append(weekly, promise{q.Now, safe, lived >= safe})
		}
	}
	if m.later != nil {
		for _, l := range m.history.Lifetimes[len(m.history.Lifetimes)/2:] {
			if l.Revoked {
				test(timeline.At(l.Start), longest, l.Duration)
			} else {
				test(timeline.At(l.Start), l.Duration, longest)
			}
		}
		return promises, weekly, ctx.Err()
	}
	for t := m.from; t < m.end && ctx.Err() == nil; t += every {
		if bid, ok := m.bidAt(t); ok {
			test(t, m.end-t, min(m.death(t, bid), m.end)-t)
		}
	}
	return promises, weekly, ctx.Err()
}

func coverage(promises []promise) Coverage {
	if len(promises) == 0 {
		return Coverage{}
	}
	kept, safe := 0, make([]time.Duration, len(promises))
	for i, p := range promises {
		safe[i] = p.safe
		if p.kept {
			kept++
		}
	}
	slices.Sort(safe)
	return Coverage{float64(kept) / float64(len(promises)), safe[len(safe)/2].Minutes(), len(promises)}
}

func successRates(promises []promise) (rates [7][24]float64) {
	var cells [7][24][]promise
	for _, p := range promises {
		cell := &cells[p.at.Weekday()][p.at.Hour()]
		*cell = append(*cell, p)
	}
	for weekday := range cells {
		for hour, cell := range cells[weekday] {
			rates[weekday][hour] = -1
			if len(cell) > 0 {
				rates[weekday][hour] = coverage(cell).Coverage
			}
		}
	}
	return rates
}
