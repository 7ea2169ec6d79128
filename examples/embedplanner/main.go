// Embedplanner is an orchestrator with components of its own that borrows only
// Tenure's planner. It deploys a shop, loses the database's machine, and repairs it.
// The components are in-memory stand-ins that refuse to start on a dependency that is down.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"sync"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

// database has a longer life cycle than the default protocol. Costs are rough seconds.
var database = &protocol.Protocol{
	Initial: "absent",
	States: []protocol.State{
		{Name: "absent"},
		{Name: "installed"},
		{Name: protocol.Started, Requires: []string{"host"}, Offers: []string{"sql"}},
	},
	Operations: []protocol.Operation{
		{Name: "install", From: "absent", To: "installed", Requires: []string{"host"}, Cost: 60},
		{Name: "open", From: "installed", To: protocol.Started, Cost: 5},
		{Name: "close", From: protocol.Started, To: "installed", Cost: 5},
	},
	Faults: []protocol.Fault{{From: protocol.Started, To: "installed"}},
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	var b protocol.Builder
	b.Node("vm")
	b.Node("db").Protocol(database).HostedOn("vm")
	b.Node("cache")
	b.Node("api").DependsOn("db").Requires(protocol.Requirement{Node: "cache", NoCascade: true})
	b.Node("web").DependsOn("api")
	topology, err := b.Build()
	if err != nil {
		return err
	}

	o := &orchestrator{topology: topology, states: protocol.Configuration{}}
	for _, lost := range []string{"", "vm", "cache"} {
		situation := "deploy"
		if lost != "" {
			situation, o.states[lost] = lost+" failed", protocol.Failed
		}
		plan, err := o.reconcile(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: %v (cost %d)\n", situation, plan, plan.Cost)
	}
	return nil
}

type orchestrator struct {
	topology *protocol.Topology
	mu       sync.Mutex
	states   protocol.Configuration
}

// reconcile plans, and starts each action as soon as its predecessors have finished.
// A real orchestrator would observe and plan again after an error.
func (o *orchestrator) reconcile(ctx context.Context) (*planner.Plan, error) {
	target := protocol.Configuration{protocol.All: protocol.Started}
	plan, err := planner.New(planner.Options{}).Plan(ctx, o.topology, maps.Clone(o.states), target)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	finished := make([]chan struct{}, len(plan.Actions))
	var running sync.WaitGroup
	for i, action := range plan.Actions {
		finished[i] = make(chan struct{})
		running.Go(func() {
			defer close(finished[i])
			for _, predecessor := range action.After {
				<-finished[predecessor]
			}
			if ctx.Err() == nil {
				if err := o.perform(action); err != nil {
					fail(err)
				}
			}
		})
	}
	running.Wait()
	return plan, context.Cause(ctx)
}

// perform is where an orchestrator calls its own cloud, container or package API.
func (o *orchestrator) perform(action planner.Action) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	node, _ := o.topology.Node(action.Node)
	for _, r := range node.Requirements {
		if action.To == protocol.Started && o.states[r.Node] != protocol.Started {
			return fmt.Errorf("%v: %s is down", action, r.Node)
		}
	}
	o.states[action.Node] = action.To
	for _, guest := range action.Resets {
		o.states[guest] = protocol.Unavailable
	}
	return nil
}
