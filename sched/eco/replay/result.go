package replay

import (
	"time"

	"github.com/tenure/tenure/sched/eco"
)

// A Result is what one placer did with a trace.
type Result struct {
	KWh float64 `json:"kwh"`
	// WhPerCPUHour is the energy per unit of work delivered.
	WhPerCPUHour float64 `json:"wh_per_cpu_hour"`
	PeakKW       float64 `json:"peak_kw"`
	// PowerKW is the mean power in each of 360 equal slices of the replay.
	PowerKW []float64 `json:"power_kw"`
	// MakespanSeconds runs from the first arrival until the last VM that was placed ends.
	MakespanSeconds float64 `json:"makespan_seconds"`

	// Placed counts VMs by how room was found, and Reasons by why it was not.
	Placed     map[eco.Method]int `json:"placed"`
	Reasons    map[eco.Reason]int `json:"reasons"`
	Rejected   int                `json:"rejected"`
	Migrations int                `json:"migrations"`
	Boots      int                `json:"boots"`
	// Waited counts the VMs that found their host still booting.
	Waited int `json:"waited"`

	VMHours   float64 `json:"vm_hours"`
	CPUHours  float64 `json:"cpu_hours"`
	HostHours float64 `json:"host_hours"`
	// IdleCPUHours is the unused CPU of running hosts, at top frequency.
	IdleCPUHours float64 `json:"idle_cpu_hours"`
	// CPUUsePct and MemoryUsePct are shares of the running hosts' capacity.
	CPUUsePct    float64 `json:"cpu_use_pct"`
	MemoryUsePct float64 `json:"memory_use_pct"`

	// Revenue is Income less Cost.
	Income  float64 `json:"income"`
	Cost    float64 `json:"cost"`
	Revenue float64 `json:"revenue"`
	// SatisfactionPct is the mean utility over all VM-hours asked for; a rejected VM's is 0.
	SatisfactionPct float64 `json:"satisfaction_pct"`
	// LeastShare is the smallest granted/requested CPU of any VM, by customer.
	LeastShare map[string]float64 `json:"least_share,omitempty"`
}

const powerSlices = 360

// A meter adds up energy over the slices of a replay.
type meter struct {
	start, span time.Duration
	wattHours   [powerSlices]float64
}

func (m *meter) position(at time.Duration) float64 {
	return float64(at-m.start) / float64(m.span) * powerSlices
}

func (m *meter) sliceHours() float64 { return m.span.Hours() / powerSlices }

// draw records constant power over an interval.
func (m *meter) draw(from, to time.Duration, watts float64) {
	x, end := m.position(from), m.position(to)
	for i := int(x); i < powerSlices && x < end; i++ {
		next := min(float64(i+1), end)
		m.wattHours[i] += watts * (next - x) * m.sliceHours()
		x = next
	}
}

// spend records energy used at one moment.
func (m *meter) spend(at time.Duration, wattHours float64) {
	m.wattHours[min(int(m.position(at)), powerSlices-1)] += wattHours
}

func (m *meter) read() (kWh float64, powerKW []float64) {
	for _, wattHours := range m.wattHours {
		kWh += wattHours / 1000
		powerKW = append(powerKW, wattHours/1000/m.sliceHours())
	}
	return kWh, powerKW
}

// ratio is 0 where there is nothing to divide by, since JSON has no NaN.
func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}
