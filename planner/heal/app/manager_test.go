package app_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
)

func TestMain(m *testing.M) { healtest.Main(m) }

func newManager(t *testing.T, dir string, supervisor heal.Options) *app.Manager {
	supervisor.Poll = 20 * time.Millisecond
	manager, err := app.New(dir, app.Options{Supervisor: supervisor})
	require.NoError(t, err)
	t.Cleanup(func() {
		names, _ := manager.Names()
		for _, name := range names {
			assert.NoError(t, manager.Down(context.Background(), name))
		}
	})
	return manager
}

func component(program heal.Program, name string, needs ...string) app.Component {
	c := app.Component{Name: name, Program: program}
	for _, need := range needs {
		c.Needs = append(c.Needs, app.Dependency{Name: need})
	}
	return c
}

func start(t *testing.T, manager *app.Manager, components ...app.Component) map[string]heal.ComponentStatus {
	deployment, err := manager.Open(t.Context(), app.Application{Name: "shop", Components: components})
	require.NoError(t, err)
	require.NoError(t, deployment.Start(t.Context()))
	require.NoError(t, deployment.Close())
	status, err := manager.Status(t.Context(), "shop")
	require.NoError(t, err)
	require.True(t, status.Converged)
	require.False(t, status.Supervised)
	byName := map[string]heal.ComponentStatus{}
	for _, c := range status.Components {
		byName[c.Name] = c
	}
	return byName
}

func TestAnEditedApplicationChangesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	program := healtest.Program(t)
	manager := newManager(t, t.TempDir(), heal.Options{})
	db, web, batch := component(program, "db"), component(program, "web", "db"), component(program, "batch")
	first := start(t, manager, db, web, batch)
	assert.Equal(t, first, start(t, manager, db, web, batch), "everything is adopted")

	db.Location = "local://"
	moved := start(t, manager, db, web, batch)
	assert.Contains(t, moved["db"].Detail, "instance")
	assert.Equal(t, moved["db"].Address, healtest.Get(t, moved["web"].Address, "/env/DB_ADDRESS"))
	assert.Equal(t, first["batch"], moved["batch"])

	batch = component(program, "batch", "db")
	linked := start(t, manager, db, batch)
	assert.Equal(t, moved["db"], linked["db"])
	assert.Equal(t, moved["db"].Address, healtest.Get(t, linked["batch"].Address, "/env/DB_ADDRESS"))

	require.NoError(t, manager.Down(t.Context(), "shop"))
	assert.Empty(t, healtest.Running(program), "the removed and the moved component are gone too")
	_, err := manager.Status(t.Context(), "shop")
	require.ErrorIs(t, err, app.ErrNotDeployed)
}

func TestDownEndsTheSupervisor(t *testing.T) {
	shop := app.Application{Name: "../My Shop", Components: []app.Component{component(healtest.Program(t), "db")}}
	converged := make(chan struct{}, 2)
	manager := newManager(t, t.TempDir(), heal.Options{OnEvent: func(e heal.Event) {
		if e.Kind == heal.EventConverged {
			converged <- struct{}{}
		}
	}})
	deployment, err := manager.Open(t.Context(), shop)
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() {
		defer deployment.Close()
		ended <- deployment.Up(t.Context())
	}()
	<-converged
	status, err := manager.Status(t.Context(), shop.Name)
	require.NoError(t, err)
	healtest.Get(t, status.Components[0].Address, "/sicken")
	<-converged
	status, err = manager.Status(t.Context(), shop.Name)
	require.NoError(t, err)
	assert.True(t, status.Supervised)
	assert.Contains(t, status.Components[0].LastFailure, "status 503")

	_, err = manager.Open(t.Context(), shop)
	require.ErrorIs(t, err, app.ErrLocked)
	require.NoError(t, manager.Down(t.Context(), shop.Name))
	require.ErrorIs(t, <-ended, app.ErrTakenDown)
}

func TestTwoHundredFaultsOnRealProcesses(t *testing.T) {
	if testing.Short() {
		t.Skip("takes about 20 s")
	}
	t.Parallel()
	program := healtest.Program(t)
	softcare := app.Application{Name: "softcare", Components: []app.Component{
		component(program, "dashboard", "forum", "ws"), component(program, "forum", "forumdb"), component(program, "ws", "wsdb"),
		component(program, "forumdb"), component(program, "wsdb"),
	}}
	manager := newManager(t, t.TempDir(), heal.Options{Restarts: -1, Backoff: 100 * time.Microsecond})
	report, err := manager.Monkey(t.Context(), softcare, heal.MonkeyOptions{Faults: 200, Gap: 60 * time.Millisecond, Seed: 1})
	require.NoError(t, err)
	t.Logf("%+v", report)
	assert.True(t, report.Converged)
	assert.Equal(t, 200, report.Faults)
	assert.Greater(t, report.DuringRecovery, 20)
	assert.Zero(t, report.UnsafeStarts)
	assert.Empty(t, healtest.Running(program))
}

func TestRevocationsWithShortNoticesLeakNothing(t *testing.T) {
	t.Parallel()
	program := healtest.Program(t)
	db := component(program, "db")
	db.Location = "local://?mtbf=3s&notice=1500ms&seed=1"
	dir, recoveries := t.TempDir(), 0
	ctx, stop := context.WithTimeout(t.Context(), 2*healtest.Patience)
	defer stop()
	manager := newManager(t, dir, heal.Options{Restarts: -1, Backoff: time.Millisecond, OnEvent: func(e heal.Event) {
		if e.Kind == heal.EventConverged {
			if recoveries++; recoveries == 4 {
				stop()
			}
		}
	}})
	deployment, err := manager.Open(ctx, app.Application{Name: "shop", Components: []app.Component{db, component(program, "web", "db")}})
	require.NoError(t, err)
	require.ErrorIs(t, deployment.Up(ctx), context.Canceled)
	require.NoError(t, deployment.Close())
	require.NoError(t, manager.Down(t.Context(), "shop"))
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		arguments, _ := os.ReadFile(path)
		assert.False(t, strings.Contains(string(arguments), dir), "%s is of a leaked instance", path)
	}
}

func TestDependenciesThatWouldShareAVariable(t *testing.T) {
	program := heal.Program{Command: []string{"true"}}
	_, err := newManager(t, t.TempDir(), heal.Options{}).Open(t.Context(), app.Application{Name: "shop", Components: []app.Component{
		component(program, "a-b"), component(program, "a_b"), component(program, "web", "a-b", "a_b"),
	}})
	require.ErrorContains(t, err, "would both set A_B_ADDRESS")
}

func TestFormat1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format1/app.json")
	require.NoError(t, err)
	dir := t.TempDir()
	path := filepath.Join(dir, "apps", "shop", "app.json")
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	manager := newManager(t, dir, heal.Options{})

	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(fixture), `"format": 1`, `"format": 2`, 1)), 0o600))
	_, err = manager.Status(t.Context(), "shop")
	require.ErrorContains(t, err, "newer release")

	require.NoError(t, os.WriteFile(path, fixture, 0o600))
	status, err := manager.Status(t.Context(), "shop")
	require.NoError(t, err)
	assert.Equal(t, []heal.ComponentStatus{{Name: "db", State: "unavailable"}, {Name: "web", State: "unavailable"}}, status.Components)
	require.ErrorIs(t, manager.CheckFile("shop", "other.yaml"), app.ErrOtherFile)

	fixture, err = os.ReadFile("testdata/format1/status.json")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "status.json"), fixture, 0o600))
	status, err = manager.Status(t.Context(), "shop")
	require.NoError(t, err)
	assert.Equal(t, heal.ComponentStatus{Name: "db", State: "unavailable", Failures: 6, LastFailure: "start: exit status 1", GaveUp: true}, status.Components[0])
}
