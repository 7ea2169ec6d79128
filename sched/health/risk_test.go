package health_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/health"
)

func Example() {
	records, err := health.Read(strings.NewReader(`
CPU Temp | 61.000  | degrees C | ok | na      | na      | na      | 90.000 | 95.000 | 99.000
FAN2     | 300.000 | RPM       | cr | 200.000 | 400.000 | 600.000 | na     | na     | na
  1f | 03/04/2025 | 11:20:00 | Power Supply PS2 | Failure detected | Asserted`))
	if err != nil {
		panic(err)
	}
	now := time.Date(2025, 3, 4, 12, 0, 0, 0, time.UTC)
	risk := health.Assess(health.Node{Snapshots: []health.Snapshot{*records.Snapshot}}, now, health.Options{})
	fmt.Printf("%s %.2f\n", risk.Level, risk.Score)
	for _, reason := range risk.Reasons {
		fmt.Println(reason.Text)
	}
	// Output:
	// critical 0.76
	// FAN2: 300 RPM, at or below its critical threshold of 400
	// Power Supply PS2: Failure detected, 40 min ago
}

func assess(snapshots ...health.Snapshot) health.Risk {
	return health.Assess(health.Node{Snapshots: snapshots}, noon, health.Options{})
}

// readings are ten minutes apart and end at noon.
func readings(values ...float64) (snapshots []health.Snapshot) {
	for i, value := range values {
		snapshots = append(snapshots, health.Snapshot{
			Time: noon.Add(time.Duration(i+1-len(values)) * 10 * time.Minute),
			Sensors: []health.Sensor{{Name: "T", Value: &value, Level: health.OK,
				Lower: health.Thresholds{Critical: new(10.0)}, Upper: health.Thresholds{Warning: new(0.0), Critical: new(90.0)}}},
		})
	}
	return snapshots
}

func TestTrends(t *testing.T) {
	for name, c := range map[string]struct {
		values  []float64
		warning string
	}{
		"rising":         {[]float64{60, 70, 80}, "T: 80, and at this rate reaches its critical threshold of 90 in 10 min"},
		"falling":        {[]float64{45, 40, 35, 30, 25, 20}, "T: 20, and at this rate reaches its critical threshold of 10 in 20 min"},
		"already there":  {[]float64{70, 80, 90}, "T: 90, at or above its critical threshold of 90"},
		"slow":           {[]float64{60, 61, 62}, ""},
		"levelling off":  {[]float64{40, 75, 76}, ""},
		"one step":       {[]float64{40, 40, 40, 40, 85, 85}, ""},
		"recovered":      {[]float64{95, 60, 60}, ""},
		"too few to say": {[]float64{60, 85}, ""},
	} {
		require.Equal(t, c.warning, assess(readings(c.values...)...).Warning(), name)
	}
}

func TestNoiseMakesNoTrend(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		values := make([]float64, 3+r.IntN(40))
		for i := range values {
			values[i] = 70 + 1.5*r.NormFloat64()
		}
		require.Empty(t, assess(readings(values...)...).Warning())
	}
}

func TestLaterSnapshotsAreIgnored(t *testing.T) {
	risk := health.Assess(health.Node{Snapshots: readings(50, 99)}, noon.Add(-time.Minute), health.Options{})
	require.Equal(t, health.OK, risk.Level)
}

func TestEvents(t *testing.T) {
	trip := func(ago time.Duration, cleared bool) health.Event {
		return health.Event{Time: noon.Add(-ago), Message: "Thermal Trip", Level: health.Critical, Cleared: cleared}
	}
	corrected := []health.Event{{Time: noon, Message: "Correctable ECC", Level: health.OK}}
	for name, c := range map[string]struct {
		log   []health.Event
		level health.Level
		score float64
	}{
		"fresh":        {[]health.Event{trip(0, false)}, health.Critical, 0.7},
		"two days old": {[]health.Event{trip(2*day, false)}, health.Warning, 0.175},
		"a month old":  {[]health.Event{trip(30*day, false)}, health.OK, 0},
		"next week":    {[]health.Event{trip(-7*day, false)}, health.OK, 0},
		"cleared":      {[]health.Event{trip(0, false), trip(0, true)}, health.Warning, 0.175},
		"back again":   {[]health.Event{trip(time.Hour, true), trip(0, false)}, health.Critical, 0.7},
		"undated":      {append(corrected, health.Event{Message: "IERR", Level: health.Critical}), health.Critical, 0.7},
		"9 corrected":  {slices.Repeat(corrected, 9), health.OK, 0},
		"10 corrected": {slices.Repeat(corrected, 10), health.Warning, 0.2},
	} {
		// A log that is read twice must count once.
		risk := assess(health.Snapshot{Events: c.log}, health.Snapshot{Events: c.log})
		require.Equal(t, c.level, risk.Level, name)
		require.InDelta(t, c.score, risk.Score, 1e-12, name)
	}
}

func TestOfficeMachineIsSafeOnlyOutOfHours(t *testing.T) {
	monday := time.Date(2025, 1, 6, 0, 0, 0, 0, time.UTC)
	changes := []health.StateChange{{monday, health.Available}}
	for d := range time.Duration(70) {
		if start := monday.Add(d * day); d%7 < 5 {
			changes = append(changes, health.StateChange{start.Add(9 * time.Hour), health.UserPresent}, health.StateChange{start.Add(17 * time.Hour), health.Available})
		}
	}
	wednesday := monday.Add(44 * day)
	at := func(now time.Time) health.StateForecast { return health.ForecastStates(changes, now, 4*time.Hour) }
	require.Greater(t, at(wednesday.Add(7 * time.Hour)).Next[health.UserPresent], 0.9)
	require.Greater(t, at(wednesday.Add(20 * time.Hour)).Next[health.Available], 0.95)
	require.Greater(t, at(wednesday.Add(3*day + 7*time.Hour)).Next[health.Available], 0.85)
	require.Equal(t, health.StateForecast{Current: health.UserPresent, Class: health.UserPresent}, at(wednesday.Add(10*time.Hour)))
	require.Equal(t, health.StateForecast{Current: health.Available, Class: health.Available}, at(monday.Add(time.Hour)))

	past := slices.DeleteFunc(slices.Clone(changes), func(c health.StateChange) bool { return c.Time.After(wednesday) })
	require.InDelta(t, at(wednesday).Next[health.Available], health.ForecastStates(past, wednesday, 4*time.Hour).Next[health.Available], 1e-12)

	risk := health.Assess(health.Node{States: changes}, wednesday.Add(7*time.Hour), health.Options{Horizon: 4 * time.Hour})
	require.Contains(t, risk.Warning(), "user-present")
}

func TestStateForecastMatchesCompetingExponentials(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	var changes []health.StateChange
	now := noon
	for range 3000 {
		exit := health.Unavailable
		if r.IntN(4) > 0 {
			exit = health.CPUThresholdExceeded
		}
		end := now.Add(time.Duration(r.ExpFloat64() * float64(time.Hour)))
		changes = append(changes, health.StateChange{now, health.Available}, health.StateChange{end, exit})
		now = end.Add(time.Minute)
	}
	next := health.ForecastStates(append(changes, health.StateChange{now, health.Available}), now, time.Hour).Next
	const stays = 0.3679 // 1/e
	require.InDelta(t, stays, next[health.Available], 0.1)
	require.InDelta(t, 0.75*(1-stays), next[health.CPUThresholdExceeded], 0.1)
	require.InDelta(t, 0.25*(1-stays), next[health.Unavailable], 0.1)
}
