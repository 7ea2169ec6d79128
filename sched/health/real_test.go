package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/sched/health"
)

func TestRealControllers(t *testing.T) {
	now := time.Date(2020, 10, 19, 15, 0, 0, 0, time.UTC) // just after the power failures in sel-elist-256
	for name, want := range map[string]struct {
		records int
		level   health.Level
	}{
		"ipmi/sdr-elist-csv.txt":                   {95, health.OK},
		"ipmi/sdr-elist.txt":                       {7, health.OK},
		"ipmi/sdr.txt":                             {133, health.OK},
		"ipmi/sel-cleared.txt":                     {1, health.OK},
		"ipmi/sel-elist-256.txt":                   {256, health.Warning},
		"ipmi/sel-empty.txt":                       {0, health.Unknown},
		"ipmi/sensor-34.txt":                       {35, health.OK},
		"ipmi/sensor-hpe-140.txt":                  {141, health.OK},
		"ipmi/sensor-with-critical.txt":            {42, health.Critical},
		"redfish/dell_power.json":                  {5, health.OK},
		"redfish/dell_thermal.json":                {18, health.OK},
		"redfish/dmtf_log_entries.json":            {2, health.OK},
		"redfish/dmtf_power.json":                  {4, health.Warning},
		"redfish/dmtf_sensor_CPU1Temp.json":        {1, health.OK},
		"redfish/dmtf_sensor_CPUFan1.json":         {1, health.OK},
		"redfish/dmtf_sensor_PS1InputVoltage.json": {1, health.OK},
		"redfish/dmtf_sensor_PS2InputVoltage.json": {1, health.Unknown},
		"redfish/dmtf_sensors.json":                {0, health.Unknown},
		"redfish/dmtf_thermal.json":                {6, health.OK},
		"redfish/hp_power.json":                    {4, health.OK},
		"redfish/hp_thermal_ilo4.json":             {3, health.OK},
	} {
		records, err := health.ReadFile(shareddata.Path(t, "health/"+name))
		require.NoError(t, err)
		require.Equal(t, want.records, len(records.Snapshot.Sensors)+len(records.Snapshot.Events), name)
		risk := health.Assess(health.Node{Snapshots: []health.Snapshot{*records.Snapshot}}, now, health.Options{})
		require.Equal(t, want.level, risk.Level, name)
	}
	_, err := health.ReadFile(shareddata.Path(t, "health/redfish/dell_thermalinvalid.json"))
	require.ErrorContains(t, err, "dell_thermalinvalid.json: line 20")
}

func TestRealOutagesArePredictedBetterThanByAConstantRate(t *testing.T) {
	for name, want := range map[string]int{"lanl-1996-2005.csv.gz": 17516, "infinitehbd-fault-trace.json.gz": 584} {
		records, err := health.ReadFile(shareddata.Path(t, "health/failures/"+name))
		require.NoError(t, err)
		outages := 0
		for _, fleet := range records.Fleets {
			outages += len(fleet.Outages)
		}
		require.Equal(t, want, outages)
		score := health.Backtest(records.Fleets)
		t.Logf("%s: %+v", name, score)
		require.Less(t, score.Brier, min(score.ConstantBrier, score.HindsightBrier))
		require.Greater(t, score.AUC, 0.6)
	}
}
