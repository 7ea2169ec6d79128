// Package columns reads the resource columns that fleets and VM traces share.
package columns

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/eco"
)

const (
	memoryGiB = "mem_gb|memory_gb|mem_gib|memory_gib|mem|memory"
	memoryMiB = "memory_mib|mem_mib|mem_mb|memory_mb"

	// Memory lists the names of a memory column, in either unit.
	Memory = memoryGiB + "|" + memoryMiB
	// MilliCPU lists the names of a CPU column in thousandths.
	MilliCPU = "cpu_milli|milli_cpu"
)

// Resources returns a function that reads the current row's resources, given
// the names of the column of whole CPUs. Disk and bandwidth may be absent or empty.
func Resources(t *input.Table, cpus string) func() eco.Resources {
	type amount struct {
		column input.Column
		name   string
		unit   float64
		parse  func(input.Column) float64
	}
	cpu := amount{t.Column(cpus), "CPU", 1000, t.Float}
	if !cpu.column.Exists() {
		cpu = amount{t.Column(MilliCPU), "CPU", 1, t.Large}
	}
	memory := amount{t.Column(memoryGiB), "memory", eco.GiB, t.Float}
	if !memory.column.Exists() {
		memory = amount{t.Column(memoryMiB), "memory", 1 << 20, t.Large}
	}
	disk := amount{t.Column("disk_gb|disk_gib|disk"), "disk", eco.GiB, t.Large}
	bandwidth := amount{t.Column("bandwidth_mbps|bandwidth"), "bandwidth", 1e6, t.Large}
	read := func(a amount, most float64) int64 {
		x := math.Round(a.parse(a.column) * a.unit)
		if x < 0 || x > most {
			t.Failf("%s: %s is negative or too large", a.name, t.String(a.column))
			return 0
		}
		return int64(x)
	}
	optional := func(a amount) int64 {
		if !t.Has(a.column) {
			return 0
		}
		return read(a, 1<<56)
	}
	return func() eco.Resources {
		r := eco.Resources{MilliCPU: read(cpu, 1e9), Memory: read(memory, 1<<56), Disk: optional(disk), Bandwidth: optional(bandwidth)}
		if r.MilliCPU == 0 {
			t.Failf("CPU: must be at least a thousandth of one")
		}
		return r
	}
}

// weighty matches the names of columns that state a resource, a number of machines or a power.
var weighty = regexp.MustCompile(`(?i)gpu|accelerator|^(disk|storage|bandwidth|(count|quantity|qty|num|number|amount|servers|nodes|hosts|machines|replicas|instance.?num|w\d+)$)`)

// Unread warns of the columns that nobody has looked up, though they would change the result.
func Unread(t *input.Table) []string {
	names := slices.DeleteFunc(t.Ignored(), func(name string) bool { return !weighty.MatchString(name) })
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("these columns are not read, and have no effect: %.200s", strings.Join(names, ", "))}
}
