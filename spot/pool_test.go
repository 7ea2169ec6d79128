package spot_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

var dayLong = spot.Task{Work: day, Checkpoint: 10 * time.Minute, Restart: 10 * time.Minute, Startup: 10 * time.Minute}

func pool(zone string, price float64, meanLifetime time.Duration) spot.Pool {
	return spot.Pool{Market: spot.Market{Zone: zone}, Price: price, Forecast: spot.Forecast{MeanLifetime: meanLifetime}}
}

func TestRankIsByCostToFinishWithAFadingMemory(t *testing.T) {
	var chooser spot.Chooser
	pools := []spot.Pool{pool("cheap but flaky", 0.8, time.Hour), pool("dear", 1.05, 2*day), pool("steady", 1, 2*day)}
	order := func(after time.Duration) (zones []string) {
		for _, choice := range chooser.Rank(synth.Start.Add(after), dayLong, pools) {
			zones = append(zones, choice.Market.Zone)
		}
		return zones
	}
	require.Equal(t, []string{"steady", "dear", "cheap but flaky"}, order(0))
	chooser.Failed(pools[2].Market, synth.Start)
	require.Equal(t, "dear", order(time.Minute)[0])
	require.Equal(t, "steady", order(3 * time.Hour)[0])
}

func TestMigrateOnlyWhenItPays(t *testing.T) {
	var chooser spot.Chooser
	here := pool("here", 1, day)
	moves := func(work, age time.Duration, other spot.Pool) bool {
		task := dayLong
		task.Work = work
		choice, ok := chooser.Migrate(synth.Start, task, age, here, []spot.Pool{here, other})
		return ok && choice.Market == other.Market
	}
	require.True(t, moves(day, time.Hour, pool("there", 0.8, day)))
	require.False(t, moves(day, time.Hour, pool("there", 0.97, day)), "too small a saving")
	require.False(t, moves(time.Hour, time.Hour, pool("there", 0.8, day)), "too little work left")
	require.False(t, moves(day, 15*time.Minute, pool("there", 0.5, day)), "only just arrived")

	calm := pool("there", 1, 1000*day)
	require.True(t, moves(day, time.Hour, calm))
	calm.Forecast.Prior = true
	require.False(t, moves(day, time.Hour, calm), "its calm is only assumed")
}
