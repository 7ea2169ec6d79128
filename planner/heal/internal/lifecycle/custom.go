package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/protocol"
)

// States returns a valid protocol's running state, and the one to which stopping
// leads. That is protocol.Crashed if no operation leaves the running state.
func States(p *protocol.Protocol) (running, resting string) {
	if p == nil {
		return protocol.Started, protocol.Stopped
	}
	const node = "node"
	topology, _ := protocol.NewTopology(protocol.Node{Name: node, Protocol: p})
	settled, _ := topology.Settle(protocol.Configuration{node: protocol.Started})
	if way := wayOut(p, settled[node]); way != nil {
		return settled[node], way.To
	}
	return settled[node], protocol.Crashed
}

// wayOut returns the operation that stops a component: for choice, one that a single other undoes.
func wayOut(p *protocol.Protocol, running string) (best *protocol.Operation) {
	rank := func(o *protocol.Operation) int {
		switch {
		case o.To == p.Initial:
			return 0
		case slices.ContainsFunc(p.Operations, func(back protocol.Operation) bool { return back.From == o.To && back.To == running }):
			return 2
		}
		return 1
	}
	for i := range p.Operations {
		if o := &p.Operations[i]; o.From == running && o.To != running && (best == nil || rank(o) > rank(best)) {
			best = o
		}
	}
	return best
}

// stopper names the operation whose script stops the component.
func (c *Controller) stopper() string {
	if c.opts.Protocol != nil {
		if way := wayOut(c.opts.Protocol, c.running); way != nil {
			return way.Name
		}
	}
	return opStop
}

// find returns the transition that an operation stands for. A fault or a failure
// may have moved the component from its recorded state without the record knowing.
func (r *run) find(ctx context.Context, operation string) (protocol.Operation, error) {
	seen, err := r.Observe(ctx)
	if err != nil {
		return protocol.Operation{}, err
	}
	p := r.opts.Protocol
	likely := []string{seen.State}
	for _, fault := range p.Faults {
		if slices.Contains(likely, fault.From) {
			likely = append(likely, fault.To)
		}
	}
	for _, from := range append(likely, protocol.Failed, p.Initial, "") {
		for _, o := range p.Operations {
			if o.Name == operation && (o.From == from || from == "") {
				return o, nil
			}
		}
	}
	return protocol.Operation{}, fmt.Errorf("its protocol has no operation %q", operation)
}

// transition performs an operation of a custom protocol.
func (r *run) transition(ctx context.Context, operation string) error {
	o, err := r.find(ctx, operation)
	if err != nil {
		return err
	}
	leaves := o.From == r.running && o.To != r.running || o.Name == r.stopper() && r.state.Starter != ""
	if !leaves && o.From != r.running {
		r.state.State = o.From
		_ = r.stop(ctx, r.stopper()) // a fault has passed over the stop, whose script may well fail now
	}
	switch {
	case leaves:
		err = r.stop(ctx, operation)
	case o.To == r.running && o.From != r.running:
		return r.enter(ctx, operation)
	default:
		err = r.script(ctx, operation)
	}
	switch {
	case err != nil:
		return err
	case o.To == r.initial:
		return r.forget(ctx)
	}
	r.state.State = o.To
	return r.save(r.state)
}
