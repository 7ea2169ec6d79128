package health_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/health"
)

func levelOf(t *testing.T, text string) health.Level {
	return health.Assess(health.Node{Snapshots: []health.Snapshot{*read(t, text).Snapshot}}, noon, health.Options{}).Level
}

// sel makes a log of events at noon, each given as sensor, message and perhaps direction.
func sel(events ...string) (text string) {
	for i, event := range events {
		if strings.Count(event, "|") == 1 {
			event += "| Asserted"
		}
		text += fmt.Sprintf("%x | 03/04/2025 | 12:00:00 | %s\n", i+1, event)
	}
	return text
}

func TestIPMIsPhrases(t *testing.T) {
	for want, events := range map[health.Level][]string{
		health.OK: {
			"Processor | Correctable machine check error", "Drive Slot | Parity Check In Progress", "Drive Slot | Rebuild In Progress",
			"Critical Interrupt | Bus Correctable error", "Temperature | Upper Critical going low ", "Fan | Lower Non-recoverable going high",
			"OS Boot | Installation failed", "OS Critical Stop | OS graceful shutdown", "Power Unit | Power cycle", "Button | State Asserted",
			"Event Logging Disabled | Log area reset/cleared", "Processor CATERR | State Deasserted",
		},
		health.Warning: {
			"Memory | Parity", "Memory | Correctable ECC logging limit reached", "Event Logging Disabled | Correctable memory error logging disabled",
			"Memory | Memory Device Disabled", "Processor | Disabled", "Drive Slot | In Critical Array", "Drive Slot | Rebuild Aborted",
			"Battery | Low", "Watchdog2 | Hard reset", "Power Supply | AC out-of-range, but present", "Power Supply PS1_FAULT | State Asserted",
			"Fan | Lower Non-critical going low ", "System Firmwares | CPU voltage mismatch",
		},
		health.Critical: {
			"Processor | Uncorrectable machine check exception", "Processor CATERR | State Asserted", "Drive Slot | In Failed Array",
			"Temperature | Upper Critical going high", "System Firmwares | Unrecoverable system-board failure", "System Firmwares | No usable system memory",
		},
	} {
		for _, event := range events {
			require.Equal(t, want, levelOf(t, sel(event)), event)
		}
	}
}

func TestRecoveries(t *testing.T) {
	const critical = "Fan 1 | Transition to Critical from less severe"
	const entry = `{"Created":"2025-03-04T12:00:00Z","SensorType":"Fan","SensorNumber":%d,"EntryCode":%q,"Message":%q,"Severity":%q}`
	redfish := func(second string) string {
		return `{"Members":[` + fmt.Sprintf(entry, 1, "Redundancy Lost", "A fan stopped", "Warning") + "," + second + "]}"
	}
	for log, want := range map[string]health.Level{
		sel(critical, "Fan 1 | Transition to OK"):                                   health.Warning,
		sel(critical, "Fan 1 | Transition to Non-critical from more severe"):        health.Warning,
		sel(critical, "Fan 2 | Transition to OK"):                                   health.Critical,
		sel(critical, "Fan 1 | Fully Redundant"):                                    health.Critical,
		sel(critical, "Fan 1 | Transition to OK | Deasserted"):                      health.Critical,
		sel(critical, "Fan 1 | Transition to OK", critical):                         health.Critical,
		sel("PS | Redundancy Lost", "PS | Fully Redundant"):                         health.OK,
		sel("D | Predictive Failure Asserted", "D | Predictive Failure Deasserted"): health.OK,
		sel("T | Upper Critical going high", "T | Upper Critical going low "):       health.Warning,
		sel("T | Upper Critical going high", "T | Upper Non-critical going low "):   health.Critical,
		"1,03/04/25,12:00:00,PS,AC out-of-range, but present,Deasserted":            health.OK,
		redfish(fmt.Sprintf(entry, 1, "Fully Redundant", "All is well", "OK")):      health.OK,
		redfish(fmt.Sprintf(entry, 1, "Deassert", "The fan turns", "OK")):           health.OK,
		redfish(fmt.Sprintf(entry, 2, "Deassert", "A fan stopped", "Warning")):      health.Warning,
	} {
		require.Equal(t, want, levelOf(t, log), log)
	}
}

func TestEventTimes(t *testing.T) {
	for _, when := range []string{
		"03/04/2025 | 04:00:00 -08", "03/04/25 | 17:30:00 +0530", "03/04/25 | 17:30:00 +05:30", "03/04/25 | 04:00:00 AM PST", "04.03.2025 | 13:00:00 CET",
		"Tue 04 Mar 2025 | 12:00:00 PM UTC", "Tuesday 04 March 2025 | 12:00:00", "2025年03月04日 | 21:00:00 JST",
	} {
		records := read(t, "1 | "+when+" | Memory | Parity | Asserted\nFan | 900 RPM | ok")
		require.Equal(t, []time.Time{noon}, []time.Time{records.Snapshot.Events[0].Time}, when)
		require.Empty(t, records.Warnings)
	}
	require.Zero(t, read(t, "1 | S+ 70/001 | 00:00:09 UTC | Memory | Parity | Asserted").Snapshot.Events[0].Time)
	require.Equal(t, health.Critical, read(t, "1,,,Linux kernel panic: Fatal excep\nFan,900,RPM,ok").Snapshot.Events[0].Level)
}

func TestAFaultInTheFutureIsMentioned(t *testing.T) {
	log := read(t, "1 | 04/03/2025 | 12:00:00 | Memory | Uncorrectable ECC | Asserted").Snapshot
	risk := health.Assess(health.Node{Snapshots: []health.Snapshot{*log}}, noon, health.Options{})
	require.Equal(t, []health.Reason{{"event", health.OK, 0, "faults dated later, not counted: 1; the first, on 2025-04-03, is Memory: Uncorrectable ECC"}}, risk.Reasons)
}

func TestDiscreteSensorWithAReadingAsCSV(t *testing.T) {
	want := health.Sensor{Name: "PSU", Value: new(0.0), Unit: "Watts", State: "Presence detected, Failure detected", Level: health.Warning}
	for _, padding := range []string{"", ",,,,,,,,,,,"} {
		require.Equal(t, want, read(t, "PSU,0,Watts,ok,10.1,Presence detected, Failure detected"+padding+"\nInlet,21,degrees C,ok").Snapshot.Sensors[0])
	}
	require.Equal(t, health.OK, levelOf(t, "PSU,0,Watts,ok,10.1,"))
}

func TestRedfishProperties(t *testing.T) {
	for properties, want := range map[string]health.Level{
		`"Reading":50,"Thresholds":{"UpperCritical":{"Reading":40,"Activation":"Disabled"}}`:   health.OK,
		`"Reading":50,"Thresholds":{"UpperCritical":{"Reading":40,"Activation":"Increasing"}}`: health.Critical,
		`"Reading":50,"Thresholds":{"UpperCautionUser":{"Reading":40}}`:                        health.Warning,
		`"Reading":50,"Enabled":false,"Thresholds":{"UpperCritical":{"Reading":40}}`:           health.Unknown,
		`"FailurePredicted":true`:     health.Warning,
		`"LineInputStatus":"NoInput"`: health.Warning,
		`"Status":{"Health":"OK","Conditions":[{"Message":"A leak","Severity":"Critical"}]}`: health.Critical,
		`"MemorySummary":{"Status":{"HealthRollup":"Critical"}}`:                             health.Critical,
		`"StorageControllers":[{"Status":{"Health":"OK"}},{"Status":{"Health":"Warning"}}]`:  health.Warning,
		`"Fans":{"@odata.id":"/fans"},"FanRedundancy":[{"Status":{"Health":"Warning"}}]`:     health.Warning,
		`"Entries":{"Members":[{"Created":"2025-03-04T12:00:00Z","Severity":"Critical"}]}`:   health.Critical,
		`"Devices":[{"Status":{"State":"Absent","Health":"Critical"}}],"Reading":1`:          health.OK,
	} {
		require.Equal(t, want, levelOf(t, `{"@odata.id":"/x",`+properties+`}`), properties)
	}
}

func TestNothingIsPassedOverSilently(t *testing.T) {
	const fan = "Fan | 900 RPM | ok\n"
	for text, want := range map[string]string{
		"PSU,0,Watts,okay,10.1,AC lost\n" + fan:                          "may be partial: 1 (the first on line 1)",
		fan + "Get SEL Entry 5 command failed":                           "may be partial: 1 (the first on line 2)",
		"1 | 03/04/25 | 12:00:00 IST | Memory | Parity | Asserted":       "zone's name is ambiguous",
		sel("Event Logging Disabled | Log full"):                         "the event log is full",
		`{"Members":[{"@odata.id":"/1"},{"@odata.id":"/2"}]}`:            "only links, and are not judged (fetch them with $expand=.): 2",
		`{"Members":[],"Members@odata.nextLink":"/next"}`:                "the collection is partial",
		`{"Members":[{"Message":"x","Created":"soon"}]}`:                 "time cannot be read",
		`{"Fans":[{"Status":{"State":"Disabled","Health":"Critical"}}]}`: "absent or disabled",
		`[{"node_id":"a","event_time":1,"event_type":"fault_end"},{"event_time":1,"event_type":"fault_start"},{"event_time":2,"event_type":"fault_end"}]`: "began before the trace: 1",
		"node,start,end\na,2024-01-01,NULL":      "still going on: 1",
		"box,start,end\na,2024-01-01,2024-01-02": "these are not read: box",
	} {
		warnings := read(t, text).Warnings
		require.Len(t, warnings, 1, text)
		require.Contains(t, warnings[0], want)
	}
	for text, want := range map[string]string{
		"1 | mar. 4 mars 2025 | 12:00:00 | Memory | Parity | Asserted\n" + fan: "line 1: \"mar. 4 mars 2025 12:00:00\" is not a date",
		"1 | 03/04/25 | 12:00:00 | Memory\n" + fan:                             "line 1: not a row",
		"{\n\"Reading\": \"9\",\n\"Name\": \"x\"\n}":                           "line 2: Reading: unexpected string",
		"Sensor ID              : Fan (0x1)\n":                                 "without -v",
		"ID | Name | Type | Reading | Units | Event\n":                         "FreeIPMI",
		"node,start,end,nodes\na,2024-01-01,,-3":                               "line 2: nodes",
	} {
		_, err := health.Read(strings.NewReader(text))
		require.ErrorContains(t, err, want)
	}
	require.Len(t, read(t, "cluster,node,time,state\nx,a,2024-01-01,available\ny,a,2024-01-01,unavailable").States, 2)
}
