package app

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tenure/tenure/planner/heal"
)

func TestOperationsHaveTimeForWhatTheFileAllows(t *testing.T) {
	program := heal.Program{Command: []string{"x"}}
	checked := heal.Program{Command: []string{"x"}, Check: heal.Check{TCP: true, Interval: 10 * time.Second, Timeout: time.Second, Failures: 2}}
	d := Deployment{awaited: map[string]bool{"awaited": true}}
	for want, c := range map[time.Duration]Component{
		time.Minute:                     {Location: Process, Program: program},
		6 * time.Minute:                 {Location: Process, Program: program, Grace: 3 * time.Minute},
		5*time.Minute + 21*time.Second:  {Location: Process, Program: checked, StartPeriod: 5 * time.Minute},
		30*time.Minute + 21*time.Second: {Location: "local://", Program: checked, StartPeriod: 20 * time.Minute},
		24 * time.Hour:                  {Location: Process, Program: program, Name: "awaited"},
	} {
		assert.Equal(t, want, d.timeout(c))
	}
}
