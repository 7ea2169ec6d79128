package compose_test

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/compose"
)

func Example() {
	project, err := compose.Read(strings.NewReader(`
services:
  web:
    command: ./web --port ${PORT:-80}
    depends_on: [db]
  db:
    image: postgres
`), compose.Options{Env: map[string]string{"PORT": "8080"}})
	if err != nil {
		log.Fatal(err)
	}
	web, _ := project.Topology.Node("web")
	fmt.Println(project.Services[1].Command, "needs", web.Requirements[0].Node)
	// Output: [./web --port 8080] needs db
}

func TestACommandCutAtAShellOperatorDrawsAWarning(t *testing.T) {
	project, err := read("services:\n  cut: {image: x, command: touch a && touch b}\n  whole: {image: x, command: sh -c 'touch a && touch b'}")
	require.NoError(t, err)
	assert.Equal(t, []string{"touch", "a"}, project.Services[0].Command)
	require.Len(t, project.Warnings, 1)
	assert.Contains(t, project.Warnings[0], `line 2: the command of service "cut" is not given to a shell`)
}

func read(text string) (*compose.Project, error) {
	return compose.Read(strings.NewReader(text), compose.Options{})
}

// folder writes files into a new folder named Shop, and returns the path of its compose.yaml.
func folder(t *testing.T, files map[string]string) string {
	dir := filepath.Join(t.TempDir(), "Shop")
	require.NoError(t, os.Mkdir(dir, 0o700))
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return filepath.Join(dir, "compose.yaml")
}

const dependencies = `version: "3"
x-base: &base {image: x}
services:
  web:
    <<: *base
    depends_on:
      a: {condition: service_healthy}
      b: {condition: service_started, required: false}
      c: {condition: service_completed_successfully}
      d: {condition: service_started, x-cascade: false}
      gone: {condition: service_started}
    links: ["a:alias", e]
    volumes_from: ["f:ro", "container:other"]
    network_mode: service:g
  a: *base
  b: *base
  c: *base
  d: *base
  e: *base
  f: *base
  g: {profiles: [debug], ipc: "service:web"}
`

func TestDependencies(t *testing.T) {
	project, err := read("\ufeff" + strings.ReplaceAll(dependencies, "\n", "\r\n"))
	require.NoError(t, err)
	var want []protocol.Requirement
	for _, name := range strings.Fields("a b c d e f g") {
		want = append(want, protocol.Requirement{Name: "dependency", Node: name, NoCascade: strings.Contains("bcd", name)})
	}
	web, _ := project.Topology.Node("web")
	assert.Equal(t, want, web.Requirements)
	assert.Equal(t, []string{"g", "web", "g"}, project.Topology.Cycle())
	assert.Equal(t, []string{`line 4: a dependency of service "web" is unbound: "gone" is not a service`}, project.Warnings)
	last := project.Services[len(project.Services)-1]
	assert.Equal(t, []string{"c"}, last.Awaits)
	assert.Equal(t, []string{"gone"}, last.Missing)
}

var shop = map[string]string{
	"compose.yaml": `include: [more.yaml]
services:
  web:
    extends: {file: base.yaml, service: base}
    command: serve "two words" $$HOME
    env_file: web.env
    environment: [A=$FROM_FILE, B=$OVERRIDDEN, "C=${UNSET}", "D=${ABSENT-x}${ABSENT:-y}"]
    working_dir: /srv
    ports: ["127.0.0.1:8080:80"]
    deploy: {replicas: 3}
    healthcheck: {test: curl localhost, interval: 2s, retries: 4}
    x-tenure: {provider: "local://"}
    depends_on: [db]
`,
	"more.yaml": "services: {db: {image: postgres}}",
	"base.yaml": "services: {base: {image: web, entrypoint: [env]}}",
	".env":      "\ufeffFROM_FILE=1\r\nOVERRIDDEN=2\r\n",
	"web.env":   "E=5",
}

func TestServices(t *testing.T) {
	path := folder(t, shop)
	project, err := compose.ReadFile(path, compose.Options{Env: map[string]string{"OVERRIDDEN": "3"}})
	require.NoError(t, err)
	assert.Equal(t, "shop", project.Name)
	assert.Equal(t, filepath.Dir(path), project.Dir)
	assert.Equal(t, []string{"the variable UNSET is not set, and counts as empty"}, project.Warnings)
	require.Len(t, project.Services, 2)
	assert.Equal(t, compose.Service{
		Name: "web", Line: 3, Image: "web", Entrypoint: []string{"env"}, Command: []string{"serve", "two words", "$HOME"},
		Environment: map[string]string{"A": "1", "B": "3", "C": "", "D": "xy", "E": "5"}, WorkingDir: "/srv",
		Ports:       []compose.Port{{Target: 80, Published: "8080", HostIP: "127.0.0.1", Protocol: "tcp"}},
		Healthcheck: &compose.Healthcheck{Test: []string{"CMD-SHELL", "curl localhost"}, Interval: 2 * time.Second, Retries: 4},
		Replicas:    3, Extensions: map[string]json.RawMessage{"x-tenure": []byte(`{"provider":"local://"}`)},
		Keys: strings.Fields("command depends_on deploy env_file environment extends healthcheck ports working_dir x-tenure"),
	}, project.Services[1])
}

func TestReadTouchesNoFile(t *testing.T) {
	t.Chdir(filepath.Dir(folder(t, shop)))
	project, err := read(shop["compose.yaml"])
	require.NoError(t, err)
	require.Len(t, project.Services, 1)
	assert.Empty(t, project.Services[0].Image)
	assert.Equal(t, map[string]string{"A": "", "B": "", "C": "", "D": "xy"}, project.Services[0].Environment)
	assert.Equal(t, 3, strings.Count(strings.Join(project.Warnings, "\n"), "names another file"))
}

func TestLenientReadsWhatCannotRun(t *testing.T) {
	const pair = "services:\n a: {image: x}\n b:\n  depends_on: [a]\n"
	for text, message := range map[string]string{
		pair + "  image: ${TAG:?set it}":                      "line 5: error while interpolating services.b.image: required variable TAG",
		pair + "  ports: 80":                                  "line 5: services.b.ports must be a array",
		pair + "  imag: x":                                    "line 5: services.b.imag is not a key",
		pair + "  env_file: none.env":                         "none.env",
		pair + "  env_file: big":                              "input too large",
		pair + "include: [none.yaml]":                         "none.yaml",
		pair + "include: [big]":                               "input too large",
		pair + "include: ['https://files.example/more.yaml']": "only local files are read",
	} {
		path := folder(t, map[string]string{"compose.yaml": text, "big": ""})
		require.NoError(t, os.Truncate(filepath.Join(filepath.Dir(path), "big"), 5<<20))
		_, err := compose.ReadFile(path, compose.Options{})
		assert.ErrorContains(t, err, message)
		project, err := compose.ReadFile(path, compose.Options{Lenient: true})
		require.NoError(t, err, text)
		assert.Equal(t, 1, project.Topology.Edges())
		assert.Nil(t, project.Services)
		assert.Contains(t, strings.Join(project.Warnings, "\n"), message)
	}
}

func TestIncludedFilesCannotNameALargeOne(t *testing.T) {
	for _, text := range []string{"include: [big]", "services: {a: {extends: {file: big, service: b}}}"} {
		dir := filepath.Dir(folder(t, map[string]string{"compose.yaml": text, "big": ""}))
		require.NoError(t, os.Truncate(filepath.Join(dir, "big"), 5<<20))
		outer := filepath.Join(filepath.Dir(dir), "outer.yaml")
		require.NoError(t, os.WriteFile(outer, []byte("include: [Shop/compose.yaml]"), 0o600))
		_, err := compose.ReadFile(outer, compose.Options{})
		assert.ErrorContains(t, err, "big: input too large")
	}
}

func TestErrors(t *testing.T) {
	for text, message := range map[string]string{
		"web: {image: x}":                   "not a Compose file",
		"services:\n a: {}\n a: {}":         `line 3: service "a" is declared twice`,
		"services:\n a:\n  depends_on: b":   "line 3: services.a.depends_on must be a array",
		"services:\n a:\n  extends: {a: 1}": "extends",
		"services: {}\nx-a: &a [" + strings.Repeat("0,", 600) + "]\nx-b: [" + strings.Repeat("*a,", 600) + "]": "250000 values",

		"services: [a]":                      "services must be a mapping",
		"services: {}\nx-a: &a [*a]":         "line 2: the alias *a",
		strings.Repeat("services:\n", 1<<19): "input too large",
	} {
		_, err := compose.Read(strings.NewReader(text), compose.Options{Lenient: true})
		assert.ErrorContains(t, err, message)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(dependencies, false)
	f.Add(shop["compose.yaml"], true)
	f.Fuzz(func(t *testing.T, text string, lenient bool) {
		if project, err := compose.Read(strings.NewReader(text), compose.Options{Lenient: lenient}); err == nil && !lenient {
			require.Len(t, project.Topology.Nodes(), len(project.Services))
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for _, size := range []int{300, 3000, 10_000} {
		var text strings.Builder
		text.WriteString("services:\n s0: {image: x}\n")
		for i := range size {
			fmt.Fprintf(&text, " s%d: {image: x, depends_on: [s%d]}\n", i+1, i)
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := read(text.String())
				require.NoError(b, err)
			}
		})
	}
}

func TestRestartOfADependencyCountsOnlyWhereWritten(t *testing.T) {
	project, err := read(`
services:
  db: {image: x}
  absent: {depends_on: {db: {condition: service_started}}}
  implied: {volumes_from: [db]}
  declined: {depends_on: {db: {condition: service_started, restart: false}}}
  inherited: {extends: declined}
  overridden: {depends_on: {db: {condition: service_started, restart: false, x-cascade: true}}}
jobs: {}
`)
	require.NoError(t, err)
	for name, want := range map[string]bool{"absent": false, "implied": false, "declined": true, "inherited": true, "overridden": false} {
		node, _ := project.Topology.Node(name)
		assert.Equal(t, want, node.Requirements[0].NoCascade, name)
	}
	assert.Equal(t, []string{"depends_on"}, project.KeysInEffect["inherited"])
	assert.Equal(t, []string{"line 9: jobs are left out: only services are read"}, project.Warnings)
}
