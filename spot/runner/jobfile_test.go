package runner_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

const sweep = `name: sweep
command: [python3, work.py]
files: [work.py]
tasks: 8
work: 1d
env: {MODE: fast, N: 3}
secrets: {TOKEN: "env:TOKEN"}
resources: {cpus: 2, memory: 4GiB}
checkpoint: {mode: request, cost: 10m, max_interval: 6h}
deadline: 30h
limits: {parallel: 8, spend: 12.5}
`

func TestReadJob(t *testing.T) {
	want := runner.Job{
		Name: "sweep", Command: []string{"python3", "work.py"}, Files: []string{"work.py"}, Tasks: 8, Work: 24 * time.Hour,
		Env: map[string]string{"MODE": "fast", "N": "3"}, Secrets: map[string]string{"TOKEN": "env:TOKEN"},
		Resources:  drivers.Resources{CPUs: 2, Memory: 4 << 30},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, Cost: 10 * time.Minute, MaxInterval: 6 * time.Hour},
		Deadline:   30 * time.Hour, Limits: runner.Limits{Parallel: 8, Spend: 12.5},
	}
	for _, text := range []string{sweep, "\ufeff" + strings.ReplaceAll(sweep, "\n", "\r\n\r\n"), "---\n" + strings.Replace(sweep, "request", "Request", 1) + "---\n"} {
		job, err := runner.ReadJob(strings.NewReader(text))
		require.NoError(t, err)
		require.Equal(t, want, job)
	}
	job, err := runner.ReadJob(strings.NewReader("{\n\t\"command\": \"echo $HOME\",\n\t\"tasks\": [{\"name\": \"a\"}, {\"name\": \"b\", \"needs\": [\"a\"]}]\n}"))
	require.NoError(t, err)
	require.Equal(t, []string{"sh", "-c", "echo $HOME"}, job.Command)
	require.Equal(t, []string{"a"}, job.Graph[1].Needs)
}

var badJobs = map[string]string{
	"":                                           "empty",
	"tasks: 2":                                   "command: is required",
	"command: x\ntaks: 2":                        `line 2: unknown key "taks"`,
	"command: x\ntasks: 0":                       "line 2",
	"command: x\ntasks: 1000000":                 "line 2: tasks",
	"command: x\nwork: 24":                       "line 2",
	"command: x\nwork: -1h":                      "line 2: work",
	"command: x\nname: ../up":                    "line 2: name",
	"command: x\ncheckpoint:\n  mode: often":     "line 3: checkpoint.mode",
	"command: x\ncheckpoint: {mode: command}":    "needs checkpoint.save",
	"command: x\nsecrets: {KEY: hunter2}":        "line 2: secrets.KEY",
	"command: x\nenv: {'A B': c}":                "not a variable name",
	"command: x\ncheckpoint: request":            "line 2: expected keys and values",
	"command: x\nfiles: a.py":                    "line 2: expected a list",
	"command: x\nresources: {memory: 4}":         "line 2: 4 needs a unit",
	"command: x\nbid: high":                      "line 2: bid",
	"command: x\ntasks: [{name: a, needs: [b]}]": `"b"`,
	"command: x\ntasks: [{name: a, need: [b]}]":  `unknown key "need"`,
	"command: x\ntasks: [{name: a, needs: [b]}, {name: b, needs: [a]}]": "cycle",
	"command: x\n---\ncommand: y":                                       "second document",
	"command: " + strings.Repeat("[", 20_000):                           "depth",
	strings.Repeat("#", 9<<20):                                          "too large",
}

func TestReadJobRefuses(t *testing.T) {
	for text, want := range badJobs {
		_, err := runner.ReadJob(strings.NewReader(text))
		require.ErrorIs(t, err, runner.ErrInvalid, want)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzReadJob(f *testing.F) {
	f.Add(sweep)
	for text := range badJobs {
		if len(text) < 1000 {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		job, err := runner.ReadJob(strings.NewReader(text))
		if err != nil {
			require.ErrorIs(t, err, runner.ErrInvalid)
			return
		}
		require.NoError(t, job.Validate())
	})
}

// fill gives every field a value that is not zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key"), value)
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(55).Convert(v.Type()))
	}
}

func TestAJobSurvivesJSON(t *testing.T) {
	var job, decoded runner.Job
	fill(reflect.ValueOf(&job).Elem())
	text, err := json.Marshal(job)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &decoded))
	require.Equal(t, job, decoded)
}
