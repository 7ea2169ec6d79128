package backtest_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/internal/synth"
)

func once(task spot.Task, policies ...string) backtest.Options {
	return backtest.Options{Task: task, Starts: []time.Time{synth.Start}, Published: 0.3, Only: policies}
}

func TestAFirstJobWorkedByHand(t *testing.T) {
	opts := once(spot.Task{Work: 3 * time.Hour, Restart: 10 * time.Minute}, "first-job")
	got := run(t, opts, outages(100, 160)).Policies["first-job"]
	require.InDelta(t, 100+10+80, 60*got.Cost, 0.2)  // and the poll in which the controller hears of the end
	require.InDelta(t, 160+2+10+80, 60*got.Hours, 2) // it asks again every four minutes
	require.Equal(t, 1.0, got.Revocations)
}

func TestNoticesCanBeMissed(t *testing.T) {
	opts := once(spot.Task{Work: 3 * time.Hour, Checkpoint: time.Minute, Restart: 10 * time.Minute, Notice: 2 * time.Minute}, "notice-only", "daly-notice", "first-job")
	policies := run(t, opts, outages(100, 160)).Policies
	require.InDelta(t, 180+1+10, 60*policies["notice-only"].Cost, 1.01)
	require.Equal(t, policies["notice-only"].Cost, policies["daly-notice"].Cost)
	require.InDelta(t, 180+1+10+policies["first-job"].Checkpoints, 60*policies["first-job"].Cost, 0.2)
	opts.MissedNotices = 1
	require.InDelta(t, 100+10+180, 60*run(t, opts, outages(100, 160)).Policies["notice-only"].Cost, 1e-9)
}

func TestAFirstJobCheckpointsLittleWhereNothingIsRevoked(t *testing.T) {
	opts := once(spot.Task{Work: day, Checkpoint: 5 * time.Minute, Restart: 3 * time.Minute}, "first-job", "returning")
	opts.Starts[0] = synth.Start.Add(3 * day)
	policies := run(t, opts, outages()).Policies
	require.InDelta(t, 2, policies["first-job"].WastePct, 1)
	require.Less(t, policies["returning"].WastePct, policies["first-job"].WastePct-1)
}

func TestAFirstJobSeesNeitherThePastNorTheFuture(t *testing.T) {
	opts := once(spot.Task{Work: 6 * time.Hour, Checkpoint: 5 * time.Minute, Restart: 3 * time.Minute}, "first-job", "returning")
	opts.Starts[0] = synth.Start.Add(1000 * time.Minute)
	replay := func(minutes ...int) map[string]backtest.Result { return run(t, opts, outages(minutes...)).Policies }
	plain := replay(1100, 1130)
	require.Equal(t, plain["first-job"].Cost, replay(50, 60, 200, 300, 1100, 1130)["first-job"].Cost)
	later := replay(1100, 1130, 1600, 1700)
	require.Equal(t, plain["first-job"].Cost, later["first-job"].Cost)
	require.Equal(t, plain["returning"].Cost, later["returning"].Cost)
}

func TestMovesAndProbesArePaidFor(t *testing.T) {
	zone := func(name string, price float64, minutes ...int) spot.History {
		h := outages(minutes...)
		h.Market.Zone, h.Prices = name, []spot.PricePoint{{Time: synth.Start, Price: price}}
		return h
	}
	opts := once(spot.Task{Work: day, Restart: 12 * time.Minute}, "first-job", "first-available")
	opts.Failover = true
	zones := []spot.History{zone("west-1a", 10, 60, 180), zone("east-1a", 12)}
	free := run(t, opts, zones...).Policies
	require.Equal(t, 1.0, free["first-job"].Migrations)
	probes := free["first-job"].WastePct/100*1440 - 2*12
	require.InDelta(t, 5, probes, 4, "minutes")
	opts.Egress = 0.1
	paid := run(t, opts, zones...).Policies
	require.InDelta(t, 0.1, paid["first-available"].Cost-free["first-available"].Cost, 1e-9)
	require.Greater(t, paid["first-job"].Cost, free["first-job"].Cost+0.199)
}

func TestBestFixedIsTheBestOfTheFixedIntervals(t *testing.T) {
	opts := backtest.Options{Task: dayLong, Only: []string{"best-fixed", "fixed-30m", "fixed-45m", "fixed-60m", "fixed-90m", "fixed-180m"}}
	report := run(t, opts, synth.Availability("a", 1, 60*day, 4*time.Hour, time.Minute))
	best := report.Policies["best-fixed"].WastePct
	for _, result := range report.Policies {
		require.LessOrEqual(t, best, result.WastePct)
	}
	require.InDelta(t, 63, report.BestFixed.Minutes(), 30) // Daly's interval
}

func TestAJobThatCannotFinishIsGivenUp(t *testing.T) {
	for lived, policy := range map[time.Duration]string{5 * time.Minute: "default", 45 * time.Minute: "fixed-60m"} {
		var h spot.History
		for i := range time.Duration(60) {
			h.Lifetimes = append(h.Lifetimes, spot.Lifetime{Start: synth.Start.Add(i * time.Hour), Duration: lived, Revoked: true})
		}
		opts := backtest.Options{Task: dayLong, Only: []string{policy}}
		opts.Task.Work = 2 * time.Hour
		_, err := backtest.Run(t.Context(), []spot.History{h}, opts)
		require.ErrorContains(t, err, "too soon for a job to finish under "+policy)
	}
}

func TestTheControllerMissesNoDeadlineOnHostileTraces(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	minutes := func(choices ...time.Duration) time.Duration { return choices[random.IntN(len(choices))] * time.Minute }
	for range 60 {
		task := spot.Task{Work: minutes(5, 90, 300), Checkpoint: minutes(0, 1, 10, 45), Restart: minutes(1, 3, 12, 60), Notice: minutes(0, 2, 30)}
		opts := once(task, "first-job", "oracle")
		opts.Deadline, opts.Failover, opts.MissedNotices = task.Work+task.Restart+minutes(1, 20, 75, 200), true, 0.3
		opts.Starts[0] = synth.Start.Add(4 * day)
		zones := []spot.History{hostile("a", random, task), hostile("b", random, task)}
		policies := run(t, opts, zones[:1+random.IntN(2)]...).Policies
		require.Zero(t, policies["first-job"].DeadlineMisses, "%+v", opts)
		require.GreaterOrEqual(t, policies["first-job"].Cost+1e-9, policies["oracle"].Cost, "%+v", opts)
	}
}
