package inventory

import (
	"io"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/eco"
)

const maxPStates = 256

// PStates are frequency tables by the name of the machine, in lower case.
type PStates map[string][]eco.PState

func (p PStates) lookUp(machine string) []eco.PState { return p[strings.ToLower(machine)] }

// ReadPStatesFile calls ReadPStates on a file.
func ReadPStatesFile(path string) (PStates, error) { return input.File(path, ReadPStates) }

// ReadPStates reads a table with a row per machine and frequency, at most 256 to
// a machine: machine, rel_speed, idle_w, full_w and, if known, mhz.
func ReadPStates(r io.Reader) (PStates, error) {
	t, err := openTable(r, "machine|class", "rel_speed|speed", "idle_w", "full_w")
	if err != nil {
		return nil, err
	}
	machine, speed, idle, full, mhz := t.Column("machine|class"), t.Column("rel_speed|speed"), t.Column("idle_w"), t.Column("full_w"), t.Column("mhz")
	tables := PStates{}
	for t.Next() {
		state := eco.PState{Speed: t.Float(speed), Watts: []float64{t.Float(idle), t.Float(full)}}
		if state.Speed <= 0 || state.Speed > 1 || state.Watts[0] < 0 || state.Watts[1] <= 0 {
			t.Failf("rel_speed must be above 0 and at most 1, and watts positive")
		}
		if t.Has(mhz) {
			frequency := t.Float(mhz)
			if frequency < 50 || frequency > 1e5 {
				t.Failf("mhz: %g is not a frequency in MHz", frequency)
			}
			state.MHz = int(frequency)
		}
		name := strings.ToLower(t.String(machine))
		tables[name] = append(tables[name], state)
		if len(tables[name]) > maxPStates {
			t.Failf("%.40q has more than %d P-states", name, maxPStates)
		}
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	if len(tables) == 0 {
		return nil, errNoRows
	}
	return tables, nil
}
