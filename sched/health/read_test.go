package health_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/health"
)

var noon = time.Date(2025, 3, 4, 12, 0, 0, 0, time.UTC)

func read(t *testing.T, text string) health.Records {
	t.Helper()
	records, err := health.Read(strings.NewReader(text))
	require.NoError(t, err, text)
	return records
}

var (
	withThresholds = []string{
		"CPU | 91.000 | degrees C | nc | 1.000 | 2.000 | 3.000 | 90.000 | 95.000 | 99.000\n",
		"\ufeffrack 4\r\n\r\nCPU | 91,0 | degrees C | NC | 1 | 2 | 3 | 90 | 95 | 99\r\n",
		"CPU;91;degrees C;nc;1;2;3;90;95;99;\r;;;\r",
		"Running Get, transit 0, target 0x20\nCPU,91,% degrees C,unc,3.1,Processor,Temperature,,,,99,95,90,1,2,3,0,127\n",
		`{"Temperatures":[{"Name":"CPU","ReadingCelsius":91,"Status":{"State":"Enabled","Health":"Warning"},"LowerThresholdFatal":2,
		  "LowerThresholdNonCritical":3,"UpperThresholdNonCritical":90,"UpperThresholdCritical":95,"UpperThresholdFatal":99}]}`,
		`{"Name":"CPU","Reading":91,"ReadingUnits":"degrees C","Status":{"Health":"Warning"},"Thresholds":{"LowerCritical":{"Reading":2},
		  "LowerCaution":{"Reading":3},"UpperCaution":{"Reading":90},"UpperCritical":{"Reading":95}}}`,
	}
	withoutThresholds = []string{"CPU | 91 degrees C | nc", "CPU | 0Eh | unc | 3.1 | 91 degrees C", "CPU,91,degrees C,nc", `"CPU","91,0","degrees C","nc"`}
	events            = []string{
		" 1a | 03/04/2025 | 12:00:00 | Memory DIMM1 | Uncorrectable ECC | Asserted",
		" 1a | 03/04/25 | 12:00:00 PM UTC | Memory DIMM1 | Uncorrectable ECC | Asserted | more",
		"1a,2025-03-04,12:00:00,Memory DIMM1,Uncorrectable ECC,Asserted",
		`{"Members":[{"Created":"2025-03-04T13:00:00+01:00","SensorType":"Memory DIMM1","Message":"Uncorrectable ECC","Severity":"Critical"}]}`,
	}
	outages = []string{
		"node,start,end\na,2024-01-02T00:00:00Z,2024-01-02T12:00:00Z\nb,2024-01-03,\n",
		"Outages\nHost;End Time;Start Time\na;2024-01-02 12:00;2 Jan 2024\n\nb;;2024/01/03\n",
		"nodenum,Prob Started,Prob Fixed\na,1/2/2024 0:00,1/2/2024 12:00\nb,1/3/2024 0:00,\n",
		`[{"node_id":"a","event_time":1,"event_type":"fault_start"},{"node_id":"a","event_time":1.5,"event_type":"fault_end"},
		  {"node_id":"b","event_time":2,"event_type":"fault_start"}]`,
	}
	stateLog = "node,time,state\na,2025-03-04 13:00,User Present\na,2025-03-04 12:00,available\n"
)

func TestEveryFormOfOneSensor(t *testing.T) {
	want := health.Sensor{Name: "CPU", Value: new(91.0), Unit: "degrees C", Level: health.Warning}
	for _, text := range withoutThresholds {
		require.Equal(t, []health.Sensor{want}, read(t, text).Snapshot.Sensors, text)
	}
	want.Lower = health.Thresholds{Warning: new(3.0), Critical: new(2.0)}
	want.Upper = health.Thresholds{Warning: new(90.0), Critical: new(95.0)}
	for _, text := range withThresholds {
		require.Equal(t, []health.Sensor{want}, read(t, text).Snapshot.Sensors, text)
	}
}

func TestEveryFormOfOneEvent(t *testing.T) {
	want := health.Event{Time: noon, Sensor: "Memory DIMM1", Message: "Uncorrectable ECC", Level: health.Critical}
	for _, text := range events {
		require.Equal(t, []health.Event{want}, read(t, text).Snapshot.Events, text)
	}
}

func TestEveryFormOfOneFleet(t *testing.T) {
	second := time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)
	want := []health.Fleet{{Outages: []health.Outage{{"a", second, second.Add(12 * time.Hour)}, {Node: "b", Start: second.Add(day)}}}}
	for _, text := range outages {
		require.Equal(t, want, read(t, text).Fleets, text)
	}
}

func TestStateLog(t *testing.T) {
	require.Equal(t, map[string][]health.StateChange{"a": {{noon, health.Available}, {noon.Add(time.Hour), health.UserPresent}}}, read(t, stateLog).States)
}

func TestStatesAreJudgedByTheirWords(t *testing.T) {
	for state, want := range map[string]health.Level{
		"Presence detected":                     health.OK,
		"Fully Redundant":                       health.OK,
		"Predictive Failure Deasserted":         health.OK,
		"Default":                               health.OK,
		"Presence detected, Failure detected":   health.Warning,
		"110 Watts, Power Supply AC lost":       health.Warning,
		"Transition to Non-critical from OK":    health.Warning,
		"Non-Redundant: Sufficient from Redund": health.Warning,
		"Non-Redundant: Insufficient Resources": health.Critical,
		"Presence detected, Thermal Trip":       health.Critical,
	} {
		require.Equal(t, want, read(t, "PS | 03h | ok | 10.1 | "+state).Snapshot.Sensors[0].Level, state)
	}
}

func TestRefusals(t *testing.T) {
	good := "Fan | 900 RPM | ok\n"
	for text, want := range map[string]string{
		" \n":                                         "empty",
		"a shopping list\n":                           "not ipmitool or Redfish",
		good + "Fan | 900 RPM | eh\n":                 "line 2: not a row",
		"Fan | 900 RPM | eh\n" + good:                 "line 1: not a row",
		good + "Fan | 90":                             "line 2: not a row",
		"Fan,1x,RPM,ok":                               `line 1: Fan: "1x" is not a number`,
		"1|24/03/2025|12:00:00|a|b|c":                 "month first",
		`{"name":"x"}`:                                "not a Redfish resource",
		"{\"Fans\":[\n{\"Reading\":":                  "line 2: the file is cut short",
		`{"Fans":[{"Reading":"9"}]}`:                  "Reading: unexpected string",
		"start,end\n1/2/2024,1/3/2024":                "day-first or month-first",
		"start,end\n2024-01-02,2024-01-01":            "line 2: the outage ends before",
		"time,state\n2024-01-02,asleep":               `line 2: state: "asleep"`,
		`[{"event_time":1,"event_type":"fault_end"}]`: "ends before it starts",
	} {
		_, err := health.Read(strings.NewReader(text))
		require.ErrorContains(t, err, want, text)
	}
	for _, text := range []string{strings.Repeat("x", 5000), `{"a":"` + strings.Repeat("x", 5<<20) + `"}`} {
		_, err := health.Read(strings.NewReader(text))
		require.ErrorIs(t, err, input.ErrTooLarge)
	}
}

func FuzzRead(f *testing.F) {
	for _, seeds := range [][]string{withThresholds, withoutThresholds, events, outages, {stateLog}} {
		for _, seed := range seeds {
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, err := health.Read(strings.NewReader(text))
		if err != nil {
			return
		}
		node := health.Node{Name: "a", States: records.States["a"]}
		if records.Snapshot != nil {
			node.Snapshots = append(node.Snapshots, *records.Snapshot)
		}
		for _, fleet := range records.Fleets {
			node.Outages = health.NewOutageModel(fleet, noon)
			require.NotNil(t, node.Outages.Curve("a"))
		}
		risk := health.Assess(node, noon, health.Options{})
		require.True(t, risk.Score >= 0 && risk.Score <= 1, risk)
		encoded, err := json.Marshal(risk)
		require.NoError(t, err)
		var decoded health.Risk
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		require.Equal(t, risk.Level, decoded.Level)
	})
}
