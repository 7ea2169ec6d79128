package eco_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"

	"github.com/tenure/tenure/sched/eco"
)

// A workload keeps a fleet of three classes about 60% full of whichever resource runs out.
type workload struct {
	hosts  []eco.Host
	gib    int64 // the most memory per vCPU
	random *rand.Rand
	ids    []string
}

func newWorkload(hosts int, scarce string) *workload {
	classes := []*eco.Class{
		must(eco.NewClass("a", size(64, 256), line(1, 100, 250))),
		must(eco.NewClass("b", size(48, 192), line(1, 100, 300))),
		must(eco.NewClass("c", size(32, 128), line(1, 100, 330))),
	}
	w := &workload{hosts: make([]eco.Host, hosts), gib: 3, random: rand.New(rand.NewPCG(1, 1))}
	for i := range w.hosts {
		w.hosts[i] = eco.Host{Name: strconv.Itoa(i), Class: classes[i%3]}
	}
	vms := hosts * 34 / 10
	if scarce == "memory" {
		w.gib, vms = 10, hosts*25/10
	}
	for i := range vms {
		w.ids = append(w.ids, strconv.Itoa(i))
	}
	return w
}

func (w *workload) needs() eco.Resources {
	cpus := 1 + w.random.Int64N(16)
	return eco.Resources{MilliCPU: cpus * 1000, Memory: cpus * (eco.GiB + w.random.Int64N((w.gib-1)*eco.GiB))}
}

// fill places the workload, and then replaces half of it so that hosts have holes of every size.
func (w *workload) fill() (*eco.Pool, []eco.Resources, []int) {
	p := must(eco.NewPool(w.hosts, eco.Options{}))
	needs, where := make([]eco.Resources, len(w.ids)), make([]int, len(w.ids))
	for step := range len(w.ids) * 3 / 2 {
		i := step
		if step >= len(w.ids) {
			i = w.random.IntN(len(w.ids))
			must(p.Release(start, w.ids[i]))
		}
		needs[i] = w.needs()
		where[i] = must(strconv.Atoi(must(p.Place(start, eco.VM{ID: w.ids[i], Needs: needs[i]})).Host))
	}
	runtime.GC()
	return p, needs, where
}

// vacate releases 1% of the VMs and returns their places in w.ids.
func (w *workload) vacate(p *eco.Pool) (vacant []int) {
	for range len(w.ids) / 100 {
		i := w.random.IntN(len(w.ids))
		if _, err := p.Release(start, w.ids[i]); err == nil {
			vacant = append(vacant, i)
		}
	}
	return vacant
}

// arrive places a VM with an ID never seen before.
func (w *workload) arrive(p *eco.Pool, i, serial int) {
	w.ids[i] = strconv.Itoa(serial)
	must(p.Place(start, eco.VM{ID: w.ids[i], Needs: w.needs()}))
}

func eachFleet(b *testing.B, sizes []int, run func(*testing.B, *workload)) {
	for _, scarce := range []string{"cpu", "memory"} {
		for _, hosts := range sizes {
			b.Run(fmt.Sprintf("%s/hosts=%d", scarce, hosts), func(b *testing.B) { run(b, newWorkload(hosts, scarce)) })
		}
	}
}

// BenchmarkPlace times placements alone. Between batches, untimed, 1% of the VMs leave at random.
func BenchmarkPlace(b *testing.B) {
	eachFleet(b, []int{10_000, 100_000, 1_000_000}, func(b *testing.B, w *workload) {
		p, _, _ := w.fill()
		var vacant []int
		for serial := len(w.ids); b.Loop(); serial++ {
			if len(vacant) == 0 {
				b.StopTimer()
				vacant = w.vacate(p)
				b.StartTimer()
			}
			w.arrive(p, vacant[0], serial)
			vacant = vacant[1:]
		}
	})
}

// BenchmarkReleaseAndPlace times the release of a random VM and one placement.
func BenchmarkReleaseAndPlace(b *testing.B) {
	eachFleet(b, []int{10_000, 100_000, 1_000_000}, func(b *testing.B, w *workload) {
		p, _, _ := w.fill()
		for serial := len(w.ids); b.Loop(); serial++ {
			i := w.random.IntN(len(w.ids))
			must(p.Release(start, w.ids[i]))
			w.arrive(p, i, serial)
		}
	})
}

// BenchmarkLinearScan times the leanest scan for the tightest efficient host, without booking it.
func BenchmarkLinearScan(b *testing.B) {
	eachFleet(b, []int{100_000}, func(b *testing.B, w *workload) {
		_, needs, where := w.fill()
		free, watts := make([]eco.Resources, len(w.hosts)), make([]float64, len(w.hosts))
		for i, h := range w.hosts {
			free[i], watts[i] = h.Class.Capacity(), h.Class.WattsPerCPU(0)
		}
		for vm, host := range where {
			free[host] = free[host].Sub(needs[vm])
		}
		for b.Loop() {
			need, best := w.needs(), -1
			for i := range free {
				if free[i].Covers(need) && (best < 0 || watts[i] < watts[best] || watts[i] == watts[best] && free[i].MilliCPU < free[best].MilliCPU) {
					best = i
				}
			}
			if best < 0 {
				b.Fatal("no room")
			}
		}
	})
}
