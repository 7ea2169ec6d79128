package app_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/protocol/compose"
	"github.com/tenure/tenure/protocol/tosca"
)

const shopInTOSCA = `tosca_definitions_version: tosca_simple_yaml_1_3
metadata: {template_name: shop}
topology_template:
  inputs:
    port: {type: integer, default: 5432}
  node_templates:
    db:
      type: tosca.nodes.Root
      properties:
        image: postgres
        port: {get_input: port}
        secrets: {PASSWORD: "env:DB_PASSWORD"}
        check: {exec: pg_isready, interval: 5 s, timeout: 30 s, failures: 2}
        resources: {cpus: 0.5, memory: 2 GiB}
        on_demand: true
        version: 17
    web:
      type: tosca.nodes.Root
      properties:
        command: [./web, --port, $(PORT)]
        env: {WORKERS: 4}
        check: {http: /health}
        dir: site
        timeout: 2m
      requirements:
        - dependency: db
  policies:
    - cloud:
        type: tenure.policies.Location
        targets: [db]
        properties: {location: cloud}
`

const shopInCompose = `name: shop
services:
  db:
    image: postgres
    ports: ["5432"]
    healthcheck: {test: pg_isready, interval: 5s, retries: 2}
    volumes: [/data]
    x-tenure:
      location: cloud
      secrets: {PASSWORD: "env:DB_PASSWORD"}
      resources: {cpus: "${CPUS:-0.5}", memory: 2GiB}
      on_demand: true
  web:
    command: ./web --port $(PORT)
    environment: {WORKERS: 4}
    working_dir: site
    depends_on: [db]
    x-tenure: {check: {http: /health}, timeout: 2m}
`

func read(text string) (app.Application, error) {
	if strings.HasPrefix(text, "tosca") {
		template, err := tosca.Read(strings.NewReader(text), tosca.Options{})
		if err != nil {
			return app.Application{}, err
		}
		return app.FromTOSCA(template, ".")
	}
	project, err := compose.Read(strings.NewReader(text), compose.Options{})
	if err != nil {
		return app.Application{}, err
	}
	return app.FromCompose(project)
}

func asJSON[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestBothFormatsSayTheSame(t *testing.T) {
	want := app.Application{Name: "shop", Components: []app.Component{{
		Name: "db", Location: "cloud", OnDemand: true, Resources: drivers.Resources{CPUs: 0.5, Memory: 2 << 30},
		Program: heal.Program{
			Image: "postgres", Port: 5432, Secrets: map[string]string{"PASSWORD": "env:DB_PASSWORD"},
			Check: heal.Check{Exec: []string{"sh", "-c", "pg_isready"}, Interval: 5 * time.Second, Timeout: 30 * time.Second, Failures: 2},
		},
	}, {
		Name: "web", Needs: []app.Dependency{{Name: "db"}}, WorkDir: "site", Timeout: 2 * time.Minute,
		Program: heal.Program{Command: []string{"./web", "--port", "$(PORT)"}, Env: map[string]string{"WORKERS": "4"}, Check: heal.Check{HTTP: "/health"}},
	}}}
	for text, warning := range map[string]string{
		shopInTOSCA:   `line 16: the property version of "db" is ignored`,
		shopInCompose: `line 3: the key volumes of "db" is ignored`,
	} {
		got, err := read(text)
		require.NoError(t, err)
		assert.JSONEq(t, asJSON(t, want), asJSON(t, got))
		assert.Equal(t, []string{warning}, got.Warnings)
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	manager, err := app.New(t.TempDir(), app.Options{Locations: map[string]string{"cloud": "local://"}})
	require.NoError(t, err)
	for _, c := range []struct{ text, old, replacement, message string }{
		{shopInTOSCA, "failures: 2", "retries: 2", `line 13: component "db": check: there is no key "retries", only exec, failures`},
		{shopInTOSCA, "timeout: 2m", "timeout: 120", `line 24: component "web": timeout: "120" is not a duration`},
		{shopInTOSCA, "{get_input: port}", "80.5", `line 11: component "db": port: must be a whole number`},
		{shopInTOSCA, "{WORKERS: 4}", "[WORKERS]", `line 21: component "web": env: must be a mapping`},
		{shopInTOSCA, "image: postgres", "", `line 7: component "db": it needs the property command or image`},
		{shopInTOSCA, "{location: cloud}", "{byon: {}}", `line 7: component "db": its location policy`},
		{shopInTOSCA, "{location: cloud}", "{location: moon}", `line 7: component "db": its location "moon"`},
		{shopInTOSCA, "dir: site", "dir: nowhere", `line 17: component "web": there is no folder`},
		{shopInCompose, "on_demand", "ondemand", `line 3: component "db": x-tenure: there is no key "ondemand"`},
		{shopInCompose, "./web --port", "--port", `line 13: component "web": its command replaces`},
		{shopInCompose, "location: cloud", "location: process", `line 3: component "db": a local process cannot run an image`},
		{shopInCompose, "location: cloud", "location: mars://", `line 3: component "db": invalid request: no driver`},
		{shopInCompose, "[db]", "[bd]", `line 13: component "web": it depends on "bd", which is not a service`},
		{shopInCompose, "[db]", "{db: {condition: service_completed_successfully}}", `line 3: component "db": it is a step that runs to completion`},
		{shopInCompose, "volumes: [/data]", "scale: 3", `line 3: component "db": only a process, a container or a Deployment has replicas`},
		{shopInCompose, "volumes: [/data]", "depends_on: [web]", "wait for each other: db -> web -> db"},
	} {
		text := strings.Replace(c.text, c.old, c.replacement, 1)
		a, err := read(strings.NewReplacer("dir: site", "dir: .").Replace(text))
		if err == nil {
			_, err = manager.Open(t.Context(), a)
		}
		assert.ErrorIs(t, err, app.ErrInvalid, c.message)
		assert.ErrorContains(t, err, c.message)
	}
	names, err := manager.Names()
	require.NoError(t, err)
	assert.Empty(t, names, "nothing is recorded of an application that is refused")
}

func TestAnOptionalDependencyMayBeMissing(t *testing.T) {
	a, err := read("services: {a: {command: x, depends_on: {b: {condition: service_started, required: false}}}}")
	require.NoError(t, err)
	assert.Empty(t, a.Components[0].Needs)
}

func TestNearMissesOfTheExtension(t *testing.T) {
	for key, warnings := range map[string]int{"x-tenur": 1, "x-TENURE": 1, "x-tenrue": 1, "x-tenure": 0, "x-feature": 0} {
		a, err := read("services: {a: {command: x, " + key + ": {port: 80}}}")
		require.NoError(t, err)
		assert.Equal(t, warnings, strings.Count(strings.Join(a.Warnings, "\n"), "did you mean x-tenure?"), key)
	}
}

func FuzzFiles(f *testing.F) {
	f.Add(shopInTOSCA)
	f.Add(shopInCompose)
	f.Add("services: {a: {command: x, x-tenure: null}}")
	f.Add("services: {a: {command: x, healthcheck: {test: [CMD]}, x-tenure: {check: [], port: .nan}}}")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := read(text); err == nil {
			assert.NotEmpty(t, asJSON(t, a), "whatever is read can be stored")
		}
	})
}
