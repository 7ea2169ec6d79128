// Selfheal starts five HTTP servers that depend on each other, takes away the
// host of one, and shows the application healing. Each server is this program
// again, run with -serve. compose.yaml describes the same application for "tenure app up".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/process"
	"github.com/tenure/tenure/protocol"
)

var components = []struct {
	name  string
	needs []string
}{
	{"dashboard", []string{"forum", "ws"}},
	{"forum", []string{"forumdb"}},
	{"ws", []string{"wsdb"}},
	{"forumdb", nil},
	{"wsdb", nil},
}

func main() {
	name := flag.String("serve", "", "be the component with this name, which depends on the arguments")
	warmUp := flag.Duration("warm-up", 0, "with -serve, wait this long before listening")
	flag.Parse()
	if *name != "" {
		log.Fatal(serve(*name, flag.Args(), *warmUp))
	}
	if err := demonstrate(); err != nil {
		log.Fatal(err)
	}
}

func demonstrate() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "selfheal")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	topology, controllers, err := describe(dir)
	if err != nil {
		return err
	}

	converged := make(chan struct{}, 1)
	supervisor, err := heal.New(topology, controllers, heal.Options{
		Poll: 100 * time.Millisecond,
		OnEvent: func(event heal.Event) {
			fmt.Println("   ", event)
			if event.Kind == heal.EventConverged && len(converged) == 0 {
				converged <- struct{}{}
			}
		},
	})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		fail(supervisor.Keep(ctx, protocol.Configuration{"*": protocol.Started}))
	}()
	defer func() {
		fail(nil)
		<-ended
		fmt.Println("Taking everything down.")
		err = errors.Join(err, supervisor.Reach(context.Background(), protocol.Configuration{"*": protocol.Unavailable}))
	}()

	visit := func() error {
		select {
		case <-converged:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		answer, err := ask(supervisor.Status().Components[0].Address)
		fmt.Println("The dashboard answers:", answer)
		return err
	}
	if err := visit(); err != nil {
		return err
	}
	fmt.Println("Killing forumdb and its host.")
	if _, err := controllers["forumdb"].(heal.Victim).KillHost(ctx); err != nil {
		return err
	}
	return visit()
}

// describe returns the application's shape, and a controller for each component with its state under dir.
func describe(dir string) (*protocol.Topology, map[string]heal.Controller, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	var builder protocol.Builder
	controllers := map[string]heal.Controller{}
	for _, c := range components {
		builder.Node(c.name).DependsOn(c.needs...)
		program := heal.Program{Command: append([]string{self, "-serve", c.name}, c.needs...), Check: heal.Check{HTTP: "/health"}}
		if controllers[c.name], err = process.New(program, filepath.Join(dir, c.name), process.Options{}); err != nil {
			return nil, nil, err
		}
	}
	topology, err := builder.Build()
	return topology, controllers, err
}
