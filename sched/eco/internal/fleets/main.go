// Fleets compares eco with the baselines and the lower bound on seeded fleets
// of real servers. It gives the figures of docs/energy.md.
//
//	go run ./sched/eco/internal/fleets -servers specpower.csv TRACE...
//
// Fleets 0 to 99 are for tuning. Fleets 100 to 149, the default, are held out for reporting.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/eco/inventory"
	"github.com/tenure/tenure/sched/eco/replay"
)

type experiment struct {
	servers, save    string
	traces           []string
	first, count     uint64
	migrationsPerDay float64
}

func main() {
	var e experiment
	flag.StringVar(&e.servers, "servers", "", "CSV `file` of SPECpower results")
	flag.StringVar(&e.save, "save", "", "write each fleet to this `folder`, for tenure eco simulate")
	flag.Uint64Var(&e.first, "first", 100, "the first fleet's seed")
	flag.Uint64Var(&e.count, "count", 50, "the number of fleets")
	flag.Float64Var(&e.migrationsPerDay, "migrations-per-day", 200, "the budget of the run with migration")
	flag.Parse()
	e.traces = flag.Args()
	if err := e.run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func (e experiment) run(ctx context.Context, w io.Writer) error {
	if e.servers == "" || len(e.traces) == 0 || e.count == 0 {
		return errors.New("give -servers, a -count above 0, and one or more traces of VMs")
	}
	servers, err := input.File(e.servers, readServers)
	if err != nil {
		return err
	}
	for _, trace := range e.traces {
		requests, err := replay.ReadFile(trace, replay.ReadOptions{})
		if err != nil {
			return err
		}
		fmt.Fprintln(w, filepath.Base(trace))
		var all []comparison
		for seed := e.first; seed < e.first+e.count; seed++ {
			c, err := e.compareOn(ctx, generate(servers, seed), seed, requests)
			if err != nil {
				return fmt.Errorf("fleet %d: %w", seed, err)
			}
			fmt.Fprintf(w, "  fleet %d: %v\n", seed, c)
			all = append(all, c)
		}
		summarize(w, all)
	}
	return nil
}

func (e experiment) compareOn(ctx context.Context, file []byte, seed uint64, requests []replay.Request) (comparison, error) {
	if e.save != "" {
		if err := os.WriteFile(filepath.Join(e.save, fmt.Sprintf("fleet-%d.csv", seed)), file, 0o644); err != nil {
			return comparison{}, err
		}
	}
	hosts, err := inventory.ReadFleet(bytes.NewReader(file), inventory.FleetOptions{})
	if err != nil {
		return comparison{}, err
	}
	return compare(ctx, hosts, requests, e.migrationsPerDay)
}
