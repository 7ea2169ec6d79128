package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/process"
	"github.com/tenure/tenure/protocol"
)

const maxProcesses = 1000

// replicaDirs returns the folder of each of a component's processes. The first has the component's own.
func replicaDirs(dir string, c Component) []string {
	dirs := []string{dir}
	for n := 2; n <= c.Replicas && c.Location == Process; n++ {
		dirs = append(dirs, filepath.Join(dir, "replica-"+strconv.Itoa(n)))
	}
	return dirs
}

// replicas are the processes of one component. It is started while all are, at the address of the first.
type replicas []*process.Controller

func (r replicas) each(work func(int, *process.Controller) error) error {
	failures := make([]error, len(r))
	var working sync.WaitGroup
	for i, replica := range r {
		working.Go(func() { failures[i] = work(i, replica) })
	}
	working.Wait()
	return errors.Join(failures...)
}

func (r replicas) Observe(ctx context.Context) (heal.Observation, error) {
	all := make([]heal.Observation, len(r))
	err := r.each(func(i int, replica *process.Controller) (err error) {
		all[i], err = replica.Observe(ctx)
		return err
	})
	seen := all[0]
	for i, other := range all {
		switch {
		case other.State == seen.State && other.State == protocol.Started && i > 0:
			seen.Detail += ", " + other.Detail
		case other.State == seen.State || seen.State == protocol.Failed:
		case other.State == protocol.Failed:
			seen.State, seen.Detail = protocol.Failed, other.Detail
		case seen.State == protocol.Started:
			seen.State, seen.Detail = protocol.Stopped, fmt.Sprintf("replica %d is %s: %s", i+1, other.State, other.Detail)
		default:
			seen.State = protocol.Stopped
		}
	}
	return seen, err
}

// Execute starts only the replicas that need it.
func (r replicas) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	return r.each(func(_ int, replica *process.Controller) error {
		if operation == protocol.Start || operation == protocol.Restart {
			if seen, err := replica.Observe(ctx); err != nil || seen.State == protocol.Started && maps.Equal(seen.Uses, addresses) {
				return err
			}
		}
		return replica.Execute(ctx, operation, addresses)
	})
}

func (r replicas) Outcome(ctx context.Context) (definition string, succeeded bool, err error) {
	for _, replica := range r {
		definition, succeeded, err = replica.Outcome(ctx)
		if !succeeded {
			break
		}
	}
	return definition, succeeded, err
}

func (r replicas) KillProgram(ctx context.Context) (bool, error) { return r[len(r)-1].KillProgram(ctx) }
func (r replicas) KillHost(ctx context.Context) (bool, error)    { return r[len(r)-1].KillHost(ctx) }
