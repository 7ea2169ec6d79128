// Eco runs the energy-aware scheduler in a reconcile loop, as an orchestrator
// would. A small, made-up data centre is adopted, filled until CPU has to be
// cut, repaired and consolidated, and some of its actions fail.
//
//	go run ./examples/eco
package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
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

func main() {
	if _, err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func load() ([]eco.Host, []*eco.Customer, error) {
	pstates, err := inventory.ReadPStates(strings.NewReader(pstatesCSV))
	if err != nil {
		return nil, nil, err
	}
	hosts, err := inventory.ReadFleet(strings.NewReader(fleetCSV), inventory.FleetOptions{PStates: pstates})
	if err != nil {
		return nil, nil, err
	}
	customers, err := inventory.ReadCustomers(strings.NewReader(customersCSV))
	return hosts, customers, err
}

func run(ctx context.Context, out io.Writer) (*reconciler, error) {
	hosts, customers, err := load()
	if err != nil {
		return nil, err
	}
	gold, bronze := customers[0], customers[len(customers)-1]
	vm := func(id string, cpus int64, customer *eco.Customer, constraints *eco.Constraints) eco.VM {
		return eco.VM{ID: id, Needs: eco.Resources{MilliCPU: cpus * 1000, Memory: cpus * eco.GiB}, Customer: customer, Constraints: constraints}
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	web, apart := vm("web", 8, gold, nil), &eco.Constraints{AntiAffinity: []string{"db"}}
	want := spec{hosts: hosts, vms: []eco.VM{web}, maintenance: map[string]bool{}}
	dc := &dataCentre{
		out: out, on: map[string]bool{"old-1": true, "old-2": true},
		running: map[string]instance{web.ID: {web, "old-1", now.AddDate(0, -1, 0)}},
	}
	r, err := newReconciler(now, hosts, dc)
	if err != nil {
		return nil, err
	}

	for _, step := range []struct {
		title  string
		change func()
	}{
		{"starting up with one VM running, whose migration will fail", func() { dc.failNext = eco.Migrate }},
		{"two database replicas must stay apart, and a licence rules out a host", func() {
			want.vms = append(want.vms, vm("db-a", 16, gold, apart), vm("db-b", 16, gold, apart),
				vm("cad", 12, gold, &eco.Constraints{AvoidHosts: []string{"new-1"}}))
		}},
		{"batch work fills the fleet, and a host will not start", func() {
			dc.failNext = eco.PowerOn
			for i := range 8 {
				want.vms = append(want.vms, vm(fmt.Sprint("batch-", i), 24, bronze, nil))
			}
		}},
		{"the batch work ends, a host is added, and new-1 goes into maintenance", func() {
			want.vms, want.maintenance["new-1"] = want.vms[:4], true
			want.hosts = append(want.hosts, eco.Host{Name: "new-3", Class: hosts[0].Class, Sector: "hall-3"})
		}},
		{"new-1 is back, and new-2 dies", func() {
			want.maintenance["new-1"] = false
			want.hosts = slices.DeleteFunc(want.hosts, func(h eco.Host) bool { return h.Name == "new-2" })
			dc.destroy("new-2")
		}},
	} {
		fmt.Fprintln(out, step.title)
		step.change()
		// A real loop runs on every event, and every few minutes besides.
		for range 3 {
			if err := r.reconcile(ctx, now, want); err != nil {
				return nil, err
			}
			now = now.Add(4 * time.Hour)
		}
	}
	return r, nil
}
