package app_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/protocol/compose"
)

// A definition is a part of Compose's JSON schema.
type definition struct {
	Ref               string `json:"$ref"`
	Properties        map[string]*definition
	PatternProperties map[string]*definition
	AllOf, OneOf      []*definition
	Defs              map[string]*definition `json:"$defs"`
}

// keys returns those that a value of the definition may have.
func (d *definition) keys(root *definition) map[string]*definition {
	keys := map[string]*definition{}
	if d.Ref != "" {
		return root.Defs[filepath.Base(d.Ref)].keys(root)
	}
	for _, part := range slices.Concat(d.AllOf, d.OneOf) {
		for key, value := range part.keys(root) {
			keys[key] = value
		}
	}
	for key, value := range d.Properties {
		keys[key] = value
	}
	for pattern, value := range d.PatternProperties {
		if pattern != "^x-" {
			keys["other"] = value
		}
	}
	return keys
}

// paths lists the keys of a service, and those within the keys that Tenure looks into.
func (d *definition) paths(root *definition, prefix string) (paths []string) {
	for key, value := range d.keys(root) {
		if path := prefix + key; slices.Contains([]string{"deploy", "deploy.restart_policy", "healthcheck", "depends_on", "depends_on.other"}, path) {
			paths = append(paths, value.paths(root, path+".")...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

// samples holds a value for each key that accepts none of the plain ones, or gives those no meaning.
var samples = map[string]string{
	"depends_on.other.condition": `"service_completed_successfully"`, "depends_on.other.required": "false", "depends_on.other.restart": "false",
	"links": `["third"]`, "extends": `"third"`, "env_file": `"env"`, "environment": `["A=1"]`, "profiles": `["off"]`, "ports": `["80"]`,
	"restart": `"no"`, "deploy.restart_policy.condition": `"none"`, "healthcheck.test": `"false"`, "healthcheck.disable": "true",
	"networks": `["n"]`, "provider": `{"type": "t"}`, "pull_policy": `"never"`, "cgroup": `"host"`, "umask": `"0022"`, "gpus": `"all"`,
	"stop_signal": `"INT"`, "working_dir": `"."`,
}

// TestEveryKeyIsHonouredOrDrawsAWarning adds each key of Compose's schema in turn to a service that runs as a process.
func TestEveryKeyIsHonouredOrDrawsAWarning(t *testing.T) {
	t.Parallel()
	var root definition
	require.NoError(t, json.Unmarshal([]byte(schema.Schema), &root))
	var top []string
	for key := range root.Properties {
		top = append(top, key)
	}
	assert.ElementsMatch(t, strings.Fields("version name include services models networks volumes secrets configs jobs"), top,
		"all but jobs matter only through a service's keys, or are tested with the reader")

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "env"), []byte("A=1\n"), 0o600))
	load := func(path, value string) (app.Application, error) {
		service := map[string]json.RawMessage{
			"command": []byte(`"run"`), "healthcheck": []byte(`{"test": "true"}`), "depends_on": []byte(`{"other": {"condition": "service_started"}}`),
		}
		if path == "deploy.restart_policy.max_attempts" {
			service["deploy"] = []byte(`{"restart_policy": {"condition": "on-failure"}}`)
		}
		body, _ := json.Marshal(service)
		if path != "" {
			body = put(body, strings.Split(path, "."), value)
		}
		text := fmt.Sprintf(`{"services": {"a": %s, "other": {"command": "x"}, "third": {"command": "x", "user": "0"}}}`, body)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "compose.yaml"), []byte(text), 0o600))
		project, err := compose.ReadFile(filepath.Join(dir, "compose.yaml"), compose.Options{})
		if err != nil {
			return app.Application{}, err
		}
		return app.FromCompose(project)
	}
	plain, err := load("", "")
	require.NoError(t, err)
	require.Empty(t, plain.Warnings)

	paths := root.Defs["service"].paths(&root, "")
	require.Greater(t, len(paths), 110)
	for _, path := range paths {
		var a app.Application
		for _, value := range []string{samples[path], `"7s"`, "7", "true", "{}", "[]"} {
			a, err = load(path, value)
			if err == nil {
				break
			}
		}
		require.NoError(t, err, "%s needs a sample", path)
		warned := strings.Contains(strings.Join(a.Warnings, "\n"), "key "+path+" ")
		assert.True(t, warned || asJSON(t, a) != asJSON(t, plain), "%s has no effect, and draws no warning", path)
	}
}

// put sets a value within a JSON object. An empty value is invalid there.
func put(object json.RawMessage, path []string, value string) json.RawMessage {
	if len(path) == 0 {
		return json.RawMessage(value)
	}
	members := map[string]json.RawMessage{}
	_ = json.Unmarshal(object, &members)
	members[path[0]] = put(members[path[0]], path[1:], value)
	if value == "" {
		return json.RawMessage(`{"": 0}`)
	}
	text, _ := json.Marshal(members)
	return text
}

func TestComposesOwnDefaultsAndPeriods(t *testing.T) {
	a, err := read(`services: {a: {command: x, healthcheck: {test: [CMD, y], start_period: 5m}, stop_grace_period: 0s, restart: "on-failure:3"}}`)
	require.NoError(t, err)
	c := a.Components[0]
	assert.Equal(t, heal.Check{Exec: []string{"y"}, Interval: 30 * time.Second, Timeout: 30 * time.Second, Failures: 3}, c.Program.Check)
	assert.Equal(t, 5*time.Minute, c.StartPeriod)
	assert.Equal(t, time.Nanosecond, c.Grace)
	assert.Equal(t, app.RestartOnFailure, c.Restart)
	assert.Equal(t, 3, c.MaxRestarts)
}

func TestWarningsFollowTheMappedLocation(t *testing.T) {
	a, err := read("services: {a: {image: x, volumes: [/data]}, b: {build: ., command: x, volumes: [/data]}}")
	require.NoError(t, err)
	for mapping, want := range map[string][]string{
		"":            {`build of "b"`, `volumes of "b"`},
		app.Container: nil,
		"local://":    {`volumes of "a"`, `build of "b"`, `volumes of "b"`},
	} {
		manager, err := app.New(t.TempDir(), app.Options{Locations: map[string]string{app.Process: mapping}})
		require.NoError(t, err)
		warnings, err := manager.Check(a)
		require.NoError(t, err)
		require.Len(t, warnings, len(want), mapping)
		for i := range want {
			assert.Contains(t, warnings[i], want[i])
		}
	}
}
