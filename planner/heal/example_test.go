package heal_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

// service is the least that a Controller can be. A real one would ask and tell its platform.
type service struct{ name, state string }

func (s *service) Observe(context.Context) (heal.Observation, error) {
	return heal.Observation{State: s.state}, nil
}

func (s *service) Execute(_ context.Context, operation string, _ heal.Addresses) error {
	fmt.Println(operation, s.name)
	switch operation {
	case protocol.Start, protocol.Restart:
		s.state = protocol.Started
	case protocol.Stop:
		s.state = protocol.Stopped
	case protocol.Release:
		s.state = protocol.Unavailable
	}
	return nil
}

func Example() {
	var b protocol.Builder
	b.Node("web").DependsOn("db")
	b.Node("db")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	supervisor, err := heal.New(topology, map[string]heal.Controller{
		"web": &service{"web", protocol.Started},
		"db":  &service{"db", protocol.Failed},
	}, heal.Options{})
	if err != nil {
		log.Fatal(err)
	}
	// Keep would go on watching after the repair.
	if err := supervisor.Reach(context.Background(), protocol.Configuration{"*": protocol.Started}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// stop web
	// release db
	// start db
	// restart web
}
