package eco_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
)

// live is what a Pool and a Global both offer an orchestrator.
type live interface {
	eco.Sector
	eco.Maintainer
	Adopt(time.Time, eco.VM, string) ([]eco.Action, error)
	AdoptHosts(time.Time, ...string) error
	AddHosts(...eco.Host) error
	RemoveHost(string) ([]eco.VM, error)
	Cordon(...string) error
	Uncordon(...string) error
	Drain(time.Time, string) ([]eco.Action, error)
	Failed(time.Time, ...eco.Action) ([]eco.VM, error)
	Hosts() []eco.HostStatus
}

// onBoth runs a test on a pool, and on a tree with a sector for each host.
func onBoth(t *testing.T, classes []*eco.Class, test func(*testing.T, live)) {
	t.Parallel()
	hosts := fleet(classes...)
	for i := range hosts {
		hosts[i].Sector = "hall/" + strconv.Itoa(i)
	}
	t.Run("pool", func(t *testing.T) { test(t, must(eco.NewPool(hosts, eco.Options{}))) })
	t.Run("sectors", func(t *testing.T) { test(t, must(eco.NewSectors(hosts, eco.Options{}))) })
}

func TestAdoptingLeavesRunningHostsAlone(t *testing.T) {
	onBoth(t, []*eco.Class{scalable, efficient}, func(t *testing.T, s live) {
		require.Empty(t, must(s.Adopt(start, vm("a", 2), "h0")), "slowing down for a alone would starve b")
		require.Empty(t, must(s.Adopt(start, vm("b", 10), "h0")))
		require.NoError(t, s.AdoptHosts(start, "h1"))
		require.ElementsMatch(t, []string{"set-frequency h0 2000", "power-off h1"}, brief(s.Maintain(start, 0)))
		require.Empty(t, s.Maintain(start, 0))
	})
}

func TestHostsComeAndGo(t *testing.T) {
	onBoth(t, []*eco.Class{wasteful}, func(t *testing.T, s live) {
		require.ErrorIs(t, s.AddHosts(eco.Host{Name: "new", Class: efficient}, eco.Host{Name: "h0", Class: efficient}), eco.ErrInvalid)
		require.NoError(t, s.AddHosts(eco.Host{Name: "new", Class: efficient, Sector: "annex"}), "the refused call added nothing")
		require.Equal(t, "new", must(s.Place(start, vm("a", 4))).Host)
		require.Equal(t, []eco.VM{vm("a", 4)}, must(s.RemoveHost("new")))
		require.Equal(t, "h0", must(s.Place(start, vm("a", 4))).Host)
		require.Len(t, must(s.RemoveHost("h0")), 1)
		requireRejected(t, s, vm("a", 4), eco.TooLarge)
		require.Empty(t, s.Maintain(start, 10))
		require.Empty(t, s.Summary().Levels)
		_, err := s.RemoveHost("h0")
		require.ErrorIs(t, err, eco.ErrInvalid)
	})
}

func TestCordonAndDrain(t *testing.T) {
	onBoth(t, []*eco.Class{efficient, wasteful}, func(t *testing.T, s live) {
		must(s.Place(start, vm("a", 10)))
		must(s.Place(start, vm("b", 4)))
		require.ErrorIs(t, s.Cordon("h0", "nowhere"), eco.ErrInvalid)
		require.Equal(t, "h0", must(s.Quote(vm("c", 1))).Host)
		require.NoError(t, s.Cordon("h0"))
		require.Equal(t, "h1", must(s.Place(start, vm("c", 1))).Host)
		require.Empty(t, s.Maintain(start.Add(time.Hour), 100))

		must(s.Place(start, vm("d", 8)))
		actions, err := s.Drain(start, "h0")
		require.Equal(t, []string{"migrate h1 b"}, brief(actions))
		require.ErrorContains(t, err, `VM "a" rejected: no-cpu`)
		must(s.Release(start, "d"))
		require.Equal(t, []string{"migrate h1 a"}, brief(must(s.Drain(start, "h0"))), "its power is the operator's")
		require.Equal(t, eco.HostStatus{Name: "h0", On: true, Cordoned: true}, s.Hosts()[0])
		require.NoError(t, s.Uncordon("h0"))
		require.Equal(t, []string{"power-off h0"}, brief(s.Maintain(start, 0)))
	})
}

func TestAHostThatDoesNotStartIsCordoned(t *testing.T) {
	onBoth(t, []*eco.Class{scalable, wasteful}, func(t *testing.T, s live) {
		placed := must(s.Place(start, vm("a", 4)))
		require.Equal(t, []eco.VM{vm("a", 4)}, must(s.Failed(start, placed.Actions...)))
		require.Equal(t, eco.HostStatus{Name: "h0", Cordoned: true}, s.Hosts()[0])
		require.Equal(t, "h1", must(s.Place(start, vm("a", 4))).Host)
		require.Empty(t, s.Maintain(start, 100))
		_, err := s.Failed(start, eco.Action{Kind: "reboot"})
		require.ErrorIs(t, err, eco.ErrInvalid)
	})
}

func TestAFailedMigrationIsTriedAgainLater(t *testing.T) {
	onBoth(t, []*eco.Class{efficient, wasteful}, func(t *testing.T, s live) {
		must(s.Adopt(start, vm("a", 4), "h1"))
		plan := []string{"power-on h0", "migrate h0 a", "power-off h1"}
		actions := s.Maintain(start, 10)
		require.Equal(t, plan, brief(actions))
		require.Empty(t, must(s.Failed(start, actions[1:]...)))
		require.Equal(t, []eco.HostStatus{{Name: "h0", On: true}, {Name: "h1", On: true, VMs: []string{"a"}}}, s.Hosts())
		require.Equal(t, []string{"power-off h0"}, brief(s.Maintain(start.Add(59*time.Minute), 10)))
		require.Equal(t, plan, brief(s.Maintain(start.Add(time.Hour), 10)))
	})
}

func TestConstraintsHoldThroughMigration(t *testing.T) {
	onBoth(t, []*eco.Class{efficient, wasteful}, func(t *testing.T, s live) {
		with := func(id string, c *eco.Constraints) eco.VM { return eco.VM{ID: id, Needs: size(4, 1), Constraints: c} }
		apart := &eco.Constraints{AntiAffinity: []string{"db"}}
		require.Equal(t, "h0", must(s.Place(start, with("a", apart))).Host)
		require.Equal(t, "h1", must(s.Place(start, with("b", apart))).Host)
		requireRejected(t, s, with("c", apart), eco.Constrained)
		require.Equal(t, "h1", must(s.Place(start, with("d", &eco.Constraints{AvoidHosts: []string{"h0"}}))).Host)
		apart.AntiAffinity[0] = "the pool has its own copy"
		require.Empty(t, s.Maintain(start.Add(time.Hour), 100))
		later := start.AddDate(0, 1, 0)
		must(s.Release(later, "a"))
		require.Equal(t, []string{"power-on h0", "migrate h0 b"}, brief(s.Maintain(later, 100)))
	})
}

// A machine is a real host, which knows only the actions that reached it.
type machine struct {
	class *eco.Class
	on    bool
	state int
	vms   map[string]int64 // their CPU
}

// A plant carries out actions on machines, and fails some of them.
type plant struct {
	*testing.T
	scheduler live
	machines  map[string]*machine
	random    *rand.Rand
	failures  float64
}

func (p *plant) carryOut(now time.Time, actions []eco.Action) (lost []eco.VM) {
	for i, a := range actions {
		if p.random.Float64() < p.failures {
			return must(p.scheduler.Failed(now, actions[i:]...))
		}
		m := p.machines[a.Host]
		require.Equal(p, a.Kind != eco.PowerOn, m.on, "%+v", a)
		switch a.Kind {
		case eco.PowerOn:
			m.on, m.state = true, 0
		case eco.PowerOff:
			require.Empty(p, m.vms)
			m.on = false
		case eco.SetFrequency:
			m.state = a.State
		case eco.Resize:
			require.Contains(p, m.vms, a.VM)
			m.vms[a.VM] = a.MilliCPU
		case eco.Migrate:
			require.Contains(p, p.machines[a.From].vms, a.VM)
			m.vms[a.VM] = p.machines[a.From].vms[a.VM]
			delete(p.machines[a.From].vms, a.VM)
		}
	}
	return nil
}

func (p *plant) step(now time.Time, id string) {
	name := slices.Sorted(maps.Keys(p.machines))[p.random.IntN(len(p.machines))]
	switch m := p.machines[name]; p.random.IntN(12) {
	case 0:
		actions, _ := p.scheduler.Drain(now, name) // some VMs may have nowhere to go
		p.carryOut(now, actions)
	case 1, 2:
		require.NoError(p, p.scheduler.Uncordon(name))
	case 3:
		require.Len(p, must(p.scheduler.RemoveHost(name)), len(m.vms))
		require.NoError(p, p.scheduler.AddHosts(eco.Host{Name: name, Class: m.class, Sector: strconv.Itoa(p.random.IntN(5))}))
		p.machines[name] = &machine{class: m.class, vms: map[string]int64{}}
	case 4, 5:
		p.carryOut(now, p.scheduler.Maintain(now, 20))
	case 6, 7:
		if ids := slices.Sorted(maps.Keys(m.vms)); len(ids) > 0 {
			delete(m.vms, ids[0])
			p.carryOut(now, must(p.scheduler.Release(now, ids[0])))
		}
	default:
		placed, err := p.scheduler.Place(now, eco.VM{ID: id, Needs: randomNeeds(p.random), Customer: bronze, Constraints: randomConstraints(p.random)})
		if err != nil {
			require.ErrorAs(p, err, new(*eco.RejectedError))
		} else if lost := p.carryOut(now, placed.Actions); len(lost) == 0 {
			p.machines[placed.Host].vms[id] = placed.MilliCPU
		}
	}
}

func TestBooksFollowTheMachinesWhateverFails(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 4))
		hosts := randomFleet(random, 2+random.IntN(8))
		opts := eco.Options{IdleTimeout: time.Duration(seed%3) * time.Hour, Isolated: seed%5 == 0}
		p := plant{t, must(eco.NewPool(hosts, opts)), map[string]*machine{}, random, 0.2}
		if seed%2 == 0 {
			p.scheduler = must(eco.NewSectors(hosts, opts))
		}
		for _, h := range hosts {
			p.machines[h.Name] = &machine{class: h.Class, vms: map[string]int64{}}
		}
		for step := range 400 {
			now := start.Add(time.Duration(step) * time.Hour)
			p.failures = 0.2
			p.step(now, strconv.Itoa(step))
			for _, h := range p.scheduler.Hosts() {
				m := p.machines[h.Name]
				if m.on != h.On || !slices.Equal(slices.Sorted(maps.Keys(m.vms)), h.VMs) {
					t.Fatalf("seed %d step %d: the books say %+v of %+v", seed, step, h, m)
				}
			}
			if step%10 > 0 {
				continue
			}
			// One round without failures makes up for all that were missed.
			p.failures = 0
			p.carryOut(now, p.scheduler.Maintain(now, 0))
			for name, m := range p.machines {
				var milliCPU int64
				for _, granted := range m.vms {
					milliCPU += granted
				}
				require.LessOrEqual(t, milliCPU, m.class.MilliCPU(m.state), "seed %d step %d host %s", seed, step, name)
			}
		}
	}
}

func TestHostsChangeWhileVMsArePlaced(t *testing.T) {
	onBoth(t, []*eco.Class{wasteful, wasteful}, func(t *testing.T, s live) {
		var workers sync.WaitGroup
		workers.Go(func() {
			for i := range 200 {
				name := fmt.Sprint("extra", i)
				assert.NoError(t, s.AddHosts(eco.Host{Name: name, Class: efficient, Sector: strconv.Itoa(i % 20)}))
				must(s.Drain(start, name))
				assert.Empty(t, must(s.RemoveHost(name)))
			}
		})
		for range 2000 {
			must(s.Quote(vm("v", 4)))
			must(s.Place(start, vm("v", 4)))
			must(s.Release(start, "v"))
		}
		workers.Wait()
		require.Equal(t, []eco.HostStatus{{Name: "h0"}, {Name: "h1"}}, s.Hosts())
	})
}
