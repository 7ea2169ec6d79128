// Quickstart counts the primes below 60 million on instances that are revoked
// with SIGKILL every second or so, and checks the answer against a sieve.
//
// The instances are processes on this machine, in a market that runs 3600
// times faster than the clock: a second here is an hour there.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tenure/tenure/spot/runner"
)

const (
	tasks   = 4
	perTask = 15_000_000
)

func main() {
	do := control
	if len(os.Args) > 1 && os.Args[1] == "work" {
		do = work
	}
	if err := do(); err != nil {
		log.Fatal(err)
	}
}

func control() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tenure-quickstart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	r, err := runner.New(ctx, filepath.Join(dir, "state"), runner.Options{
		ProviderURLs: []string{"local://?mtbf=2h&seed=1&speed=3600"},
		Output:       dir,
		OnEvent: func(e runner.Event) {
			if e.Kind == runner.EventStarted || e.Kind == runner.EventRevoked || e.Kind == runner.EventSucceeded {
				fmt.Println(e)
			}
		},
	})
	if err != nil {
		return err
	}
	defer r.Close()
	report, err := r.Run(ctx, runner.Job{
		Name:       "primes",
		Command:    []string{self, "work"},
		Tasks:      tasks,
		Work:       blocks * time.Minute,
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest},
	})
	if err != nil {
		return err
	}

	total := 0
	for task := range tasks {
		text, err := os.ReadFile(filepath.Join(dir, strconv.Itoa(task), "count"))
		if err != nil {
			return err
		}
		count, err := strconv.Atoi(string(text))
		if err != nil {
			return err
		}
		total += count
	}
	if want := sieve(tasks * perTask); total != want {
		return fmt.Errorf("counted %d primes, but a sieve finds %d", total, want)
	}
	fmt.Printf("\n%d primes below %d, as a sieve confirms\n", total, tasks*perTask)
	fmt.Printf("%d revocations, %d checkpoints\n", report.Revocations, report.Checkpoints)
	fmt.Printf("cost $%.2f, against $%.2f on demand\n", report.Cost, report.OnDemandCost)
	return nil
}

// sieve counts the primes below n in one go.
func sieve(n int) (count int) {
	composite := make([]bool, n)
	for i := 2; i < n; i++ {
		if !composite[i] {
			count++
			for multiple := i; multiple < n; multiple += i {
				composite[multiple] = true
			}
		}
	}
	return count
}
