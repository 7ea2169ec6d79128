package heal_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

var (
	up   = protocol.Configuration{"*": protocol.Started}
	down = protocol.Configuration{"*": protocol.Unavailable}
)

// A fake is a component in memory, for tests on synctest's clock.
type fake struct {
	name     string
	protocol *protocol.Protocol
	// forgetful leaves Observation.Uses nil, as a component does that finds its providers by itself.
	forgetful bool

	mu       sync.Mutex
	seen     heal.Observation
	hosts    int
	takes    map[string]time.Duration // by operation; the default is 1s
	failures map[string]int           // how often each operation is still to fail
	blind    error
	busy     bool
	struck   bool
	prepared int
}

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) Observe(context.Context) (seen heal.Observation, err error) {
	f.with(func() {
		if seen, err = f.seen, f.blind; f.busy {
			panic("observed during an operation")
		}
	})
	return seen, err
}

func (f *fake) Execute(ctx context.Context, operation string, addresses heal.Addresses) (err error) {
	var takes time.Duration
	f.with(func() { f.busy, f.struck, takes = true, false, cmp.Or(f.takes[operation], time.Second) })
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(takes):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.busy = false
	if f.failures[operation] > 0 || (f.struck || f.seen.State == protocol.Failed) && operation != protocol.Release {
		f.failures[operation]--
		err = errors.New("it broke")
	}
	if err != nil {
		return err
	}
	f.seen.State = f.protocol.Initial
	if !f.forgetful {
		f.seen.Uses = addresses
	}
	if i := slices.IndexFunc(f.protocol.Operations, func(o protocol.Operation) bool { return o.Name == operation }); i >= 0 {
		f.seen.State = f.protocol.Operations[i].To
	}
	if operation == protocol.Start {
		f.hosts++
		f.seen.Address = fmt.Sprintf("%s-%d:80", f.name, f.hosts)
	}
	return nil
}

func (f *fake) Prepare(context.Context) error {
	f.with(func() { f.prepared++ })
	return nil
}

func (f *fake) KillProgram(context.Context) (hit bool, _ error) {
	f.with(func() {
		if hit = f.seen.State == protocol.Started; hit {
			f.seen.State = protocol.Stopped
		}
	})
	return hit, nil
}

func (f *fake) KillHost(context.Context) (hit bool, _ error) {
	f.with(func() {
		if hit = f.seen.State != protocol.Failed && (f.busy || f.seen.State != protocol.Unavailable); hit {
			f.seen.State, f.struck = protocol.Failed, true
		}
	})
	return hit, nil
}

func fakesFor(topology *protocol.Topology) map[string]*fake {
	fakes := map[string]*fake{}
	for _, node := range topology.Nodes() {
		p := cmp.Or(node.Protocol, protocol.Default())
		fakes[node.Name] = &fake{
			name: node.Name, protocol: p, seen: heal.Observation{State: p.Initial},
			takes: map[string]time.Duration{}, failures: map[string]int{},
		}
	}
	return fakes
}

// A rig is a Supervisor over fakes, which notes the operations that it begins.
type rig struct {
	*heal.Supervisor
	t     *testing.T
	fakes map[string]*fake

	mu     sync.Mutex
	origin time.Time
	begun  []string
}

func newRig(t *testing.T, topology *protocol.Topology, opts heal.Options) *rig {
	r := &rig{t: t, fakes: fakesFor(topology), origin: time.Now()}
	controllers := map[string]heal.Controller{}
	for name, f := range r.fakes {
		controllers[name] = f
	}
	opts.Poll = 100 * time.Millisecond
	opts.OnEvent = func(e heal.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e.Kind == heal.EventBegan {
			r.begun = append(r.begun, fmt.Sprintf("%03.0f %s %s", e.Time.Sub(r.origin).Seconds(), e.Operation, e.Component))
		}
	}
	var err error
	r.Supervisor, err = heal.New(topology, controllers, opts)
	require.NoError(t, err)
	return r
}

// background runs one of the Supervisor's loops until the test ends.
func (r *rig) background(loop func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { assert.ErrorIs(r.t, loop(r.t.Context()), context.Canceled) })
	r.t.Cleanup(running.Wait)
	synctest.Wait()
}

// keepAt takes the application to the target, forgets how, and supervises it until the test ends.
func (r *rig) keepAt(target protocol.Configuration) *rig {
	require.NoError(r.t, r.Reach(r.t.Context(), target))
	r.timeline()
	r.background(func(ctx context.Context) error { return r.Keep(ctx, target) })
	return r
}

func (r *rig) keep() *rig { return r.keepAt(up) }

// timeline returns the operations begun since its last call, each after the second in which it was.
func (r *rig) timeline() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Sort(r.begun)
	for i, line := range r.begun {
		r.begun[i] = strings.TrimPrefix(strings.TrimPrefix(line, "0"), "0")
	}
	line := strings.Join(r.begun, ", ")
	r.begun, r.origin = nil, time.Now()
	return line
}

func (r *rig) set(name, state string) {
	r.fakes[name].with(func() { r.fakes[name].seen.State = state })
}

func (r *rig) component(name string) heal.ComponentStatus {
	components := r.Status().Components
	return components[slices.IndexFunc(components, func(c heal.ComponentStatus) bool { return c.Name == name })]
}
