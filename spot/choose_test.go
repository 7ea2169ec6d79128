package spot_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

func TestRankedTimesAreCloseToThoseOfTheBestSchedule(t *testing.T) {
	h := synth.Availability("a", 1, 20*day, 5*time.Hour, time.Hour)
	forecasts := []spot.Forecast{{MeanLifetime: 2 * time.Hour}, {MeanLifetime: 3 * day}, model(t).Forecast(spot.Query{}), model(t, h).Forecast(spot.Query{Market: h.Market})}
	for _, f := range forecasts {
		for _, work := range []time.Duration{20 * time.Minute, 3 * time.Hour, 2 * day} {
			for _, checkpoint := range []time.Duration{10 * time.Second, time.Minute, 10 * time.Minute} {
				task := spot.Task{Work: work, Checkpoint: checkpoint, Restart: 3 * time.Minute, Startup: 3 * time.Minute, Notice: 2 * time.Minute}
				ranked := new(spot.Chooser).Rank(synth.Start, task, []spot.Pool{{Price: 1, Notice: task.Notice, Forecast: f}})
				require.InEpsilon(t, spot.ExpectedTime(task, f, nil).Hours(), ranked[0].Time.Hours(), 0.07, "%+v", task)
			}
		}
	}
}

func withDeadline(s spot.Situation, slack time.Duration) spot.Situation {
	s.Policy, s.Bound, s.TimeLeft = spot.KeepSlack{}, s.Task, s.Task.Work+slack
	return s
}

func TestATaskWaitsForACheaperPoolOnlyWithSlack(t *testing.T) {
	s := spot.Situation{Task: dayLong, Open: []spot.Pool{pool("dear", 2, 9*day)}, Closed: []spot.Pool{pool("cheap", 1, 9*day)}, OnDemandPrice: 4}
	choose := func(s spot.Situation) spot.Decision { return new(spot.Chooser).Choose(synth.Start, s) }
	require.Equal(t, spot.Waiting, choose(withDeadline(s, day)).Mode)
	require.Equal(t, "dear", choose(withDeadline(s, 2*time.Hour)).Launch.Market.Zone)
	require.Equal(t, spot.OnDemand, choose(withDeadline(s, 20*time.Minute)).Mode)
	require.Equal(t, spot.OnSpot, choose(s).Mode, "without a deadline there is no slack to spend")
}

type always spot.Mode

func (m always) Decide(spot.Progress) spot.Move {
	return spot.Move{Mode: spot.Mode(m), Within: time.Hour}
}

func TestDearSpotIsPassedOverUnlessAPolicyWantsIt(t *testing.T) {
	var chooser spot.Chooser
	s := spot.Situation{Task: dayLong, Open: []spot.Pool{pool("a", 1, 15*time.Minute)}, OnDemandPrice: 3}
	for _, s := range []spot.Situation{s, withDeadline(s, 9*day)} {
		d := chooser.Choose(synth.Start, s)
		require.Equal(t, spot.OnDemand, d.Mode)
		require.Greater(t, d.Dear.Cost, 3*24.0)
	}
	s = withDeadline(s, 9*day)
	s.Policy = always(spot.OnSpot)
	require.NotNil(t, chooser.Choose(synth.Start, s).Launch)
}

func TestTransferCostsHoldATaskBack(t *testing.T) {
	far := pool("far", 0.8, 9*day)
	s := spot.Situation{Task: dayLong, Mode: spot.OnSpot, Current: pool("near", 1, 9*day), Age: time.Hour}
	s.Task.Startup = 0
	moves := func(restore, save float64) bool {
		far.RestoreCost, far.SaveCost = restore, save
		s.Open = []spot.Pool{far}
		return new(spot.Chooser).Choose(synth.Start, s).Launch != nil
	}
	require.True(t, moves(0.1, 0.1))
	require.False(t, moves(3, 0))
	require.False(t, moves(0, 3))
}

func TestAPoolThatHasJustFailedIsProbedBeforeAMove(t *testing.T) {
	var chooser spot.Chooser
	cheap := pool("cheap", 0.85, 0)
	m := model(t, spot.History{Market: cheap.Market, Refusals: []time.Time{synth.Start}})
	chooser.Failed(cheap.Market, synth.Start)
	s := spot.Situation{Task: dayLong, Mode: spot.OnSpot, Current: pool("here", 1, 9*day), Age: time.Hour, MayProbe: true}
	s.Task.Checkpoint, s.Task.Startup = time.Second, 0
	probes := 0
	for now := synth.Start.Add(5 * time.Minute); ; now = now.Add(5 * time.Minute) {
		cheap.Forecast = m.Forecast(spot.Query{Market: cheap.Market, Now: now})
		s.Open = []spot.Pool{cheap}
		d := chooser.Choose(now, s)
		if d.Launch != nil {
			break
		}
		if d.Probe != nil {
			probes++
			m.Retain(cheap.Market, spot.Lifetime{Start: now, Duration: time.Minute})
		}
		require.Less(t, now.Sub(synth.Start), 3*time.Hour)
	}
	require.InDelta(t, 3, probes, 2)
}
