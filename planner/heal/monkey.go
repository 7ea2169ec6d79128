package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/protocol"
)

// A Victim is a Controller whose component a monkey can break. Its methods may
// be called during the Controller's others. They report whether there was
// anything to break, and what they break stays broken until an operation mends it.
type Victim interface {
	Controller
	// KillProgram ends the program and leaves its host.
	KillProgram(ctx context.Context) (bool, error)
	// KillHost takes the host away.
	KillHost(ctx context.Context) (bool, error)
}

// A Strategy is a way to recover. A Supervisor is Eager; the others exist to be measured against it.
type Strategy string

// The strategies that a monkey can measure.
const (
	// Eager starts each operation when its predecessors finish, and plans again at once.
	Eager Strategy = "eager"
	// Stepwise is the published method: it runs one parallel step, waits for
	// all of it, and only then looks at the application again.
	Stepwise Strategy = "stepwise"
	// FailedOnly repairs what failed and ignores dependencies, as a process manager does.
	FailedOnly Strategy = "failed-only"
)

// MonkeyOptions say how an application is attacked.
type MonkeyOptions struct {
	// Faults is how many to inject, each as likely to kill a program as a host. The default is 100.
	Faults int
	// Gap is the mean time between faults, which is exponentially distributed
	// and pays no regard to recovery. The default is 1s, or 5m in a simulation.
	Gap  time.Duration
	Seed uint64
	// Strategy defaults to Eager.
	Strategy Strategy
	// Supervisor holds the settings of the supervisor under attack.
	Supervisor Options
}

func (o MonkeyOptions) withDefaults(gap time.Duration) (_ MonkeyOptions, err error) {
	o.Faults, o.Gap, o.Strategy = cmp.Or(o.Faults, 100), cmp.Or(o.Gap, gap), cmp.Or(o.Strategy, Eager)
	switch {
	case o.Strategy != Eager && o.Strategy != Stepwise && o.Strategy != FailedOnly:
		return o, fmt.Errorf("the strategy %q is none of %s, %s and %s", o.Strategy, Eager, Stepwise, FailedOnly)
	case o.Faults < 0 || o.Gap < 0:
		return o, errors.New("the number of faults and the gap between them must not be negative")
	case float64(o.Faults)*float64(o.Gap) > float64(100*365*24*time.Hour):
		return o, errors.New("that many faults at that gap would take more than 100 years")
	}
	o.Supervisor, err = o.Supervisor.withDefaults()
	return o, err
}

// A faultSource draws the same times, kinds and preferences whatever the strategy.
type faultSource struct {
	random *rand.Rand
	gap    time.Duration
	size   int
}

// A fault strikes the first component, counting round from first, that it can harm.
type fault struct {
	after time.Duration
	crash bool // of the host, not just the program
	first int
}

func newFaultSource(opts MonkeyOptions, components int) (*faultSource, error) {
	if components == 0 {
		return nil, errors.New("the application has no components")
	}
	return &faultSource{rand.New(rand.NewPCG(opts.Seed, 0)), opts.Gap, components}, nil
}

func (s *faultSource) next() fault {
	return fault{time.Duration(s.random.ExpFloat64() * float64(s.gap)), s.random.IntN(2) == 0, s.random.IntN(s.size)}
}

var allStarted = protocol.Configuration{protocol.All: protocol.Started}

// Monkey starts an application whose components have the default protocol,
// injects faults while it is supervised, and waits for the last recovery. It
// stops injecting once a component is given up on. The application is left running.
func Monkey(ctx context.Context, topology *protocol.Topology, victims map[string]Victim, opts MonkeyOptions) (MonkeyReport, error) {
	opts, err := opts.withDefaults(time.Second)
	if err != nil {
		return MonkeyReport{}, err
	}
	controllers := map[string]Controller{}
	for name, victim := range victims {
		controllers[name] = victim
	}
	s, err := New(topology, controllers, opts.Supervisor)
	if err != nil {
		return MonkeyReport{}, err
	}
	faults, err := newFaultSource(opts, len(s.components))
	if err != nil {
		return MonkeyReport{}, err
	}
	if err := s.Reach(ctx, allStarted); err != nil {
		return MonkeyReport{}, err
	}

	a := &attack{meter: newMeter(topology, opts.Strategy, time.Now())}
	s.opts.OnEvent = func(event Event) {
		a.witness(event)
		opts.Supervisor.OnEvent(event)
	}
	ctx, stop := context.WithCancelCause(ctx)
	var attacking sync.WaitGroup
	attacking.Go(func() {
		if err := a.inject(ctx, s.components, faults, opts.Faults); err != nil {
			stop(err)
		}
	})
	err = s.run(ctx, job{target: allStarted, strategy: opts.Strategy, done: a.over})
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	stop(nil)
	attacking.Wait()
	report := a.meter.report(time.Now())
	report.Converged = err == nil && s.Status().Converged
	return report, err
}

// An attack is the state that Monkey's two goroutines share.
type attack struct {
	mu       sync.Mutex
	meter    *meter
	injected bool // every fault has been
}

func (a *attack) witness(event Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.meter.witness(event)
	if n, ok := a.meter.sys.ByName[event.Component]; ok && event.Kind != EventBegan && event.Kind != EventGaveUp {
		a.meter.setRunning(time.Now(), n, event.State == protocol.Started)
	}
}

func (a *attack) over() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.meter.GaveUp) > 0 || a.injected && a.meter.down == 0
}

func (a *attack) inject(ctx context.Context, components []component, faults *faultSource, count int) error {
	for more := true; more; {
		f := faults.next()
		if retry.Sleep(ctx, f.after) != nil {
			return nil
		}
		var err error
		if more, err = a.strike(ctx, components, f, count); err != nil {
			return err
		}
	}
	return nil
}

// strike holds the lock throughout, so that the meter hears of a fault before its repair.
func (a *attack) strike(ctx context.Context, components []component, f fault, count int) (more bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.meter.GaveUp) > 0 {
		return false, nil
	}
	for i := range components {
		n := (f.first + i) % len(components)
		victim := components[n].controller.(Victim)
		kill := victim.KillProgram
		if f.crash {
			kill = victim.KillHost
		}
		now := time.Now()
		if hit, err := kill(ctx); err != nil {
			return false, fmt.Errorf("injecting a fault into %s: %w", components[n].Name, err)
		} else if hit {
			a.meter.fault(now, n, f.crash)
			break
		}
	}
	a.injected = a.meter.Faults == count
	return !a.injected, nil
}
