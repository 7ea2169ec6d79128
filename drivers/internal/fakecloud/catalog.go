package fakecloud

import "time"

// Types names, in one cloud's style, the machine types that every fake sells.
type Types struct {
	Small     string // 2 CPUs, 4 GiB
	Large     string // 8 CPUs, 32 GiB
	Arm       string // 2 CPUs, 8 GiB
	GPU       string // 4 CPUs, 16 GiB, 1 GPU
	Burstable string // 2 CPUs, 1 GiB
}

// An Extra is a machine type with 4 GiB for each CPU. Its GPU's name and memory are EC2's.
type Extra struct {
	Name, GPU          string
	CPUs, GPUs, GPUMiB int
}

// Hourly spot prices of a machine's parts. On demand they cost OnDemandFactor times as much.
const (
	CPUPrice       = 0.01
	GiBPrice       = 0.001
	GPUPrice       = 0.2
	OnDemandFactor = 3
)

type machine struct {
	name            string
	cpus, gib, gpus int
	arm, burstable  bool
	gpu             string
	gpuMiB          int
}

func (m machine) price() float64 {
	return CPUPrice*float64(m.cpus) + GiBPrice*float64(m.gib) + GPUPrice*float64(m.gpus)
}

func (c *Cloud) machines() []machine {
	machines := []machine{
		{name: c.Types.Large, cpus: 8, gib: 32},
		{name: c.Types.Small, cpus: 2, gib: 4},
		{name: c.Types.Arm, cpus: 2, gib: 8, arm: true},
		{name: c.Types.GPU, cpus: 4, gib: 16, gpus: 1, gpu: "L4", gpuMiB: 22888},
		{name: c.Types.Burstable, cpus: 2, gib: 1, burstable: true},
	}
	for _, e := range c.opts.Extra {
		machines = append(machines, machine{name: e.Name, cpus: e.CPUs, gib: 4 * e.CPUs, gpus: e.GPUs, gpu: e.GPU, gpuMiB: e.GPUMiB})
	}
	return machines
}

func (c *Cloud) machine(name string) machine {
	for _, m := range c.machines() {
		if m.name == name {
			return m
		}
	}
	return machine{}
}

type change struct {
	at    time.Time
	price float64
}

var today = time.Now().UTC().Truncate(time.Hour)

// history is newest first: the price has had its present value for a day, and
// was 1.1, 1.2 and 1.3 times that from 5, 10 and 20 days ago.
func (m machine) history() (changes []change) {
	for i, days := range []int{1, 5, 10, 20} {
		changes = append(changes, change{today.AddDate(0, 0, -days), m.price() * (1 + 0.1*float64(i))})
	}
	return changes
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
