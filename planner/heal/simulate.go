package heal

import (
	"container/heap"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/protocol"
)

// The mean lengths of simulated operations, like those of services on virtual
// machines. A start is a boot followed by a launch.
const (
	simulatedBoot    = 80 * time.Second
	simulatedLaunch  = 10 * time.Second
	simulatedStop    = 5 * time.Second
	simulatedRelease = 15 * time.Second
)

var (
	errStruck      = errors.New("struck by the monkey")
	errInterrupted = errors.New("interrupted")
)

// Simulate is Monkey on simulated components and a simulated clock. The
// decisions are made by the Supervisor's own code, and the same options give
// the same report.
//
// Every component is given the default protocol, a host of its own and no exclusions. On
// average a start takes 90s, a restart 10s, a stop 5s and a release 15s, and
// each varies by up to half. A component that is given up on is reported, and
// then gets its restarts back.
func Simulate(ctx context.Context, topology *protocol.Topology, opts MonkeyOptions) (MonkeyReport, error) {
	opts, err := opts.withDefaults(5 * time.Minute)
	if err != nil {
		return MonkeyReport{}, err
	}
	if topology, err = withDefaultProtocol(topology); err != nil {
		return MonkeyReport{}, err
	}
	// An application that could never have been deployed cannot be assumed to run.
	if _, err := opts.Supervisor.Planner.Plan(ctx, topology, nil, allStarted); err != nil {
		return MonkeyReport{}, err
	}
	w := &world{opts: opts, now: time.Unix(0, 0).UTC(), random: rand.New(rand.NewPCG(opts.Seed, 1))}
	if w.engine, err = newEngine(topology, allStarted, opts.Strategy, opts.Supervisor); err != nil {
		return MonkeyReport{}, err
	}
	w.meter, w.hosts = newMeter(topology, opts.Strategy, w.now), make([]simulatedHost, len(w.engine.units))
	if w.faults, err = newFaultSource(opts, len(w.hosts)); err != nil {
		return MonkeyReport{}, err
	}
	for n := range w.hosts {
		w.hosts[n].state = protocol.Started
		w.engine.observe(w.now, n, Observation{State: protocol.Started})
	}
	w.scheduleFault()
	err = w.run(ctx)
	return w.meter.report(w.now), err
}

func withDefaultProtocol(topology *protocol.Topology) (*protocol.Topology, error) {
	if topology == nil {
		return nil, errors.New("there is no topology")
	}
	var b protocol.Builder
	for _, node := range topology.Nodes() {
		plain := b.Node(node.Name)
		for _, r := range node.Requirements {
			plain.Requires(protocol.Requirement{Name: r.Name, Node: r.Node, NoCascade: r.NoCascade, AtLeast: r.AtLeast})
		}
	}
	return b.Build()
}

// A world is the truth of a simulation, which the engine learns only by polling.
type world struct {
	opts     MonkeyOptions
	now      time.Time
	random   *rand.Rand
	faults   *faultSource
	calendar calendar
	hosts    []simulatedHost
	engine   *engine
	meter    *meter
	unpolled int // faults that no observation has followed yet
}

type simulatedHost struct {
	state    string
	bootedAt time.Time
	// operation is the one under way, and ending numbers its scheduled end, which a fault or an interruption replaces.
	operation string
	ending    int
	doomed    bool
}

func (w *world) run(ctx context.Context) error {
	w.meter.Converged = true
	var wake time.Time
	for w.calendar.Len() > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		next := heap.Pop(&w.calendar).(appointment)
		w.now = next.at
		next.do()
		o, err := w.engine.decide(ctx, w.now)
		if err == nil && o.idle && w.forgive() {
			o, err = w.engine.decide(ctx, w.now)
		}
		if err != nil {
			return err
		}
		for _, event := range w.engine.takeEvents() {
			w.meter.witness(event)
			w.opts.Supervisor.OnEvent(event)
		}
		for _, n := range o.cancel {
			w.interrupt(n)
		}
		for _, order := range o.begin {
			w.begin(order.node, order.operation)
		}
		if !o.wake.IsZero() && !o.wake.Equal(wake) {
			wake = o.wake
			w.calendar.add(wake, func() {})
		}
		if o.idle && w.unpolled == 0 && w.meter.down > 0 {
			w.meter.Converged = false
		}
	}
	w.meter.Converged = w.meter.Converged && w.meter.down == 0
	return nil
}

// forgive plays an operator who restores spent budgets, and reports whether there were any.
func (w *world) forgive() (forgiven bool) {
	for n := 0; !w.engine.converged && n < len(w.engine.units); n++ {
		if u := &w.engine.units[n]; u.gaveUp {
			u.budget, forgiven = budget{}, true
		}
	}
	return forgiven
}

func (w *world) scheduleFault() {
	f := w.faults.next()
	w.calendar.add(w.now.Add(f.after), func() {
		for i := range w.hosts {
			if w.strike((f.first+i)%len(w.hosts), f.crash) {
				break
			}
		}
		if w.meter.Faults < w.opts.Faults {
			w.scheduleFault()
		}
	})
}

func (w *world) strike(n int, crash bool) bool {
	h := &w.hosts[n]
	launching := !h.doomed && (h.operation == protocol.Start || h.operation == protocol.Restart)
	switch {
	case crash && h.state != protocol.Unavailable && h.state != protocol.Failed:
		h.state = protocol.Failed
	case !crash && (h.state == protocol.Started || launching && w.now.After(h.bootedAt)):
		h.state = protocol.Stopped
	default:
		return false
	}
	w.meter.fault(w.now, n, crash)
	noticed := w.nextPoll()
	if launching || crash && h.operation == protocol.Stop {
		w.end(n, noticed, errStruck)
	}
	w.unpolled++
	w.calendar.add(noticed, func() {
		w.unpolled--
		w.engine.observe(w.now, n, Observation{State: h.state})
	})
	return true
}

func (w *world) nextPoll() time.Time {
	return w.now.Add(time.Duration(w.random.Int64N(int64(w.opts.Supervisor.Poll))))
}

func (w *world) about(mean time.Duration) time.Duration {
	return time.Duration(float64(mean) * (0.5 + w.random.Float64()))
}

func (w *world) begin(n int, operation string) {
	h := &w.hosts[n]
	h.operation = operation
	switch {
	case operation == protocol.Release:
		w.end(n, w.now.Add(w.about(simulatedRelease)), nil)
	case h.state == protocol.Failed: // which the engine has not seen yet
		w.end(n, w.nextPoll(), errStruck)
	case operation == protocol.Stop:
		w.end(n, w.now.Add(w.about(simulatedStop)), nil)
	default:
		if operation == protocol.Start {
			h.state, h.bootedAt = protocol.Stopped, w.now.Add(w.about(simulatedBoot))
		}
		// After an interrupted start, a restart still has to wait for the boot.
		w.end(n, w.now.Add(max(0, h.bootedAt.Sub(w.now))+w.about(simulatedLaunch)), nil)
	}
}

func (w *world) interrupt(n int) {
	if !w.hosts[n].doomed {
		w.end(n, w.now.Add(w.about(simulatedStop)), errInterrupted)
	}
}

var outcomes = map[string]string{
	protocol.Start: protocol.Started, protocol.Restart: protocol.Started,
	protocol.Stop: protocol.Stopped, protocol.Release: protocol.Unavailable,
}

// end schedules the end of host n's operation, in place of any earlier one.
func (w *world) end(n int, at time.Time, failure error) {
	h := &w.hosts[n]
	h.ending, h.doomed = h.ending+1, failure != nil
	ending := h.ending
	w.calendar.add(at, func() {
		if h.ending != ending {
			return
		}
		if failure == nil {
			h.state = outcomes[h.operation]
		}
		h.operation, h.doomed = "", false
		w.meter.setRunning(w.now, n, h.state == protocol.Started)
		w.engine.finish(w.now, n, failure, Observation{State: h.state})
	})
}

// A calendar is a heap of things to do, earliest first.
type calendar []appointment

type appointment struct {
	at time.Time
	do func()
}

func (c *calendar) add(at time.Time, do func()) { heap.Push(c, appointment{at, do}) }

func (c *calendar) Len() int           { return len(*c) }
func (c *calendar) Less(i, j int) bool { return (*c)[i].at.Before((*c)[j].at) }
func (c *calendar) Swap(i, j int)      { (*c)[i], (*c)[j] = (*c)[j], (*c)[i] }
func (c *calendar) Push(x any)         { *c = append(*c, x.(appointment)) }

func (c *calendar) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
