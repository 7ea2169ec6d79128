package planner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

func Example() {
	var b protocol.Builder
	b.Node("web").DependsOn("api")
	b.Node("api").DependsOn("db", "cache")
	b.Node("db")
	b.Node("cache")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}

	current := protocol.Configuration{protocol.All: protocol.Started, "db": protocol.Failed, "cache": protocol.Stopped}
	target := protocol.Configuration{protocol.All: protocol.Started}
	plan, err := planner.New(planner.Options{}).Plan(context.Background(), topology, current, target)
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range plan.Steps() {
		fmt.Println(step)
	}
	fmt.Println("cost:", plan.Cost, "optimal:", plan.Optimal)
	// Output:
	// [stop web]
	// [stop api]
	// [release db restart cache]
	// [start db]
	// [restart api]
	// [restart web]
	// cost: 7 optimal: true
}

// A planner of your own needs only to find a sequence.
func ExampleOrder() {
	var b protocol.Builder
	b.Node("web").DependsOn("db", "cache")
	b.Node("db")
	b.Node("cache")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	plan, err := planner.Order(topology, nil, []protocol.Action{
		{Node: "db", Operation: protocol.Start},
		{Node: "cache", Operation: protocol.Start},
		{Node: "web", Operation: protocol.Start},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan)
	// Output: start db, start cache; start web
}

// Four replicas go to a new version while the balancer keeps at least two.
func Example_rollingUpgrade() {
	replica := &protocol.Protocol{
		Initial: "absent",
		States:  []protocol.State{{Name: "absent"}, {Name: "v1", Offers: []string{"http"}}, {Name: "v2", Offers: []string{"http"}}},
		Operations: []protocol.Operation{
			{Name: "remove", From: "v1", To: "absent"},
			{Name: "install", From: "absent", To: "v2"},
		},
	}
	var b protocol.Builder
	for _, name := range []string{"a", "b", "c", "d"} {
		b.Node(name).Protocol(replica)
		b.Node("balancer").Requires(protocol.Requirement{Name: "backend", Node: name, AtLeast: 2})
	}
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	plan, err := planner.New(planner.Options{}).Plan(context.Background(), topology,
		protocol.Configuration{"*": "v1", "balancer": "started"}, protocol.Configuration{"*": "v2", "balancer": "started"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan)
	// Output: remove d, remove c; install d, install c; remove b, remove a; install b, install a
}
