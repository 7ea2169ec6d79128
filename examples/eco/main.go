// Eco embeds the energy-aware scheduler. It fills a small, made-up data centre
// until CPU has to be cut, lets most VMs leave, and consolidates the rest,
// printing every action that a real actuator would carry out.
//
//	go run ./examples/eco
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
)

var (
	//go:embed fleet.csv
	fleetCSV string
	//go:embed pstates.csv
	pstatesCSV string
	//go:embed customers.csv
	customersCSV string
)

// A printer stands where calls to hypervisors and power controllers would.
type printer struct{}

func (printer) Apply(_ context.Context, a eco.Action) error {
	switch a.Kind {
	case eco.SetFrequency:
		fmt.Printf("    %s runs at %d MHz\n", a.Host, a.MHz)
	case eco.Resize:
		fmt.Printf("    %s gets %.1f vCPU\n", a.VM, float64(a.MilliCPU)/1000)
	case eco.Migrate:
		fmt.Printf("    %s moves from %s to %s\n", a.VM, a.From, a.Host)
	default:
		fmt.Printf("    %s %s\n", a.Kind, a.Host)
	}
	return nil
}

func main() {
	if err := run(context.Background(), printer{}); err != nil {
		log.Fatal(err)
	}
}

func load() (*eco.Global, []*eco.Customer, error) {
	pstates, err := inventory.ReadPStates(strings.NewReader(pstatesCSV))
	if err != nil {
		return nil, nil, err
	}
	hosts, err := inventory.ReadFleet(strings.NewReader(fleetCSV), inventory.FleetOptions{PStates: pstates})
	if err != nil {
		return nil, nil, err
	}
	customers, err := inventory.ReadCustomers(strings.NewReader(customersCSV))
	if err != nil {
		return nil, nil, err
	}
	scheduler, err := eco.NewSectors(hosts, eco.Options{})
	return scheduler, customers, err
}

func run(ctx context.Context, actuator eco.Actuator) error {
	scheduler, customers, err := load()
	if err != nil {
		return err
	}
	carryOut := func(actions []eco.Action, err error) error {
		for i := 0; i < len(actions) && err == nil; i++ {
			err = actuator.Apply(ctx, actions[i])
		}
		return err
	}

	now := time.Now()
	var running []string
	for i, cpus := range []int64{48, 48, 16, 16, 12, 20, 32, 24, 30, 8, 16, 60} {
		customer := customers[i%len(customers)]
		vm := eco.VM{ID: fmt.Sprint(customer.Name(), "-", i), Needs: eco.Resources{MilliCPU: cpus * 1000, Memory: cpus * eco.GiB}, Customer: customer}
		placed, err := scheduler.Place(now, vm)
		if errors.As(err, new(*eco.RejectedError)) {
			fmt.Println(err)
			continue
		} else if err != nil {
			return err
		}
		fmt.Printf("%s: %.1f of %d vCPU on %s (%s, level %s)\n", vm.ID, float64(placed.MilliCPU)/1000, cpus, placed.Host, placed.Method, placed.Level)
		if err := carryOut(placed.Actions, nil); err != nil {
			return err
		}
		running = append(running, vm.ID)
	}

	now = now.Add(8 * time.Hour)
	for _, id := range append(running[:2:2], running[6:]...) {
		fmt.Println(id, "leaves")
		if err := carryOut(scheduler.Release(now, id)); err != nil {
			return err
		}
	}
	fmt.Println("consolidating")
	return carryOut(scheduler.Maintain(now, 10), nil)
}
