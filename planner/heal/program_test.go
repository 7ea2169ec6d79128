package heal_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenure/tenure/planner/heal"
)

func TestBindReplacesOnlyItsOwnVariables(t *testing.T) {
	program := heal.Program{
		Command: []string{"serve", "--port=$(PORT)", "$(date) $PORT $(MODE)"},
		Env:     map[string]string{"MODE": "fast", "URL": "http://$(FORUM_DB_ADDRESS)/", "FORUM_DB_PORT": "1"},
		Check:   heal.Check{Exec: []string{"probe", "$(PORT)"}},
	}
	bound := program.Bind(81, heal.Addresses{"forum-db": "[::1]:5432", "2nd": "elsewhere"})
	assert.Equal(t, []string{"serve", "--port=81", "$(date) $PORT $(MODE)"}, bound.Command)
	assert.Equal(t, []string{"probe", "81"}, bound.Check.Exec)
	assert.Equal(t, map[string]string{
		"PORT": "81", "MODE": "fast", "URL": "http://[::1]:5432/", "_2ND_ADDRESS": "elsewhere",
		"FORUM_DB_ADDRESS": "[::1]:5432", "FORUM_DB_HOST": "::1", "FORUM_DB_PORT": "1",
	}, bound.Env)
	assert.Equal(t, "--port=$(PORT)", program.Command[1], "the original is unchanged")
}

func TestValidate(t *testing.T) {
	run := []string{"run"}
	for message, program := range map[string]heal.Program{
		"no command":         {},
		"port 70000":         {Command: run, Port: 70000},
		"variable PORT":      {Command: run, Env: map[string]string{"PORT": "80"}},
		"name of a variable": {Command: run, Secrets: map[string]string{"A=B": "env:C"}},
		"one of exec":        {Command: run, Check: heal.Check{TCP: true, HTTP: "/"}},
		"not a path":         {Command: run, Check: heal.Check{HTTP: "http://localhost/"}},
		"needs exec, tcp or": {Command: run, Check: heal.Check{Failures: 2}},
		"not be negative":    {Command: run, Check: heal.Check{TCP: true, Failures: -1}},
	} {
		assert.ErrorContains(t, program.Validate(), message)
	}
	assert.NoError(t, heal.Program{Image: "redis", Port: 80, Env: map[string]string{"PORT": "80"}}.Validate())
}
