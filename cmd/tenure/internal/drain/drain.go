// Package drain is the --health flag, by which jobs and applications leave machines that are at risk.
package drain

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/sched/health"
)

// A Flag holds the sources that a command line names.
type Flag struct {
	sources []string
	started *watcher
}

// Define adds --health to cmd.
func (f *Flag) Define(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.sources, "health", nil,
		"drain machines that this `source` finds at risk: kube://NAMESPACE, or [MACHINE=]ipmi:// or https://USER@BMC (repeatable)")
}

// Start watches the sources until cmd's context ends. It returns a function
// that says why an instance should be drained, or nil if there is no source.
// A second call returns the same.
func (f *Flag) Start(cmd *cobra.Command) (func(context.Context, drivers.Instance) string, error) {
	if len(f.sources) == 0 {
		return nil, nil
	}
	if f.started != nil {
		return f.started.reason, nil
	}
	w := &watcher{cmd: cmd}
	for _, text := range f.sources {
		if err := w.add(text); err != nil {
			return nil, fmt.Errorf("--health: %w", err)
		}
	}
	w.startControllers()
	f.started = w
	return w.reason, nil
}

// Args returns the flag as another process takes it.
func (f *Flag) Args() (args []string) {
	for _, source := range f.sources {
		args = append(args, "--health="+source)
	}
	return args
}

// A cluster is Kubernetes, which a build with the tag nocloud leaves out.
type cluster interface {
	NodeOf(pod string) string
	Risk(node string) health.Risk
}

type watchedCluster struct {
	cluster
	drainAt health.Level
}

// A watcher holds the verdicts of all sources.
type watcher struct {
	cmd         *cobra.Command
	clusters    []watchedCluster
	controllers []watchedController
	uncovered   sync.Once
}

// reason returns the worst finding that is bad enough for its source to drain the instance.
func (w *watcher) reason(_ context.Context, instance drivers.Instance) string {
	var worst health.Level
	reason, covered := "", false
	consider := func(machine string, risk health.Risk, drainAt health.Level) {
		covered = true
		if risk.Level >= drainAt && risk.Level > worst {
			worst, reason = risk.Level, machine+": "+risk.Warning()
		}
	}
	names := append([]string{instance.ID}, instance.Addresses...)
	if slices.ContainsFunc(instance.Addresses, isLoopback) {
		names = append(names, thisMachine)
	}
	for _, c := range w.clusters {
		if node := c.NodeOf(instance.ID); node != "" {
			names = append(names, node)
			consider(node, c.Risk(node), c.drainAt)
		}
	}
	for _, c := range w.controllers {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, c.machine) }) {
			consider(c.machine, c.Risk(), c.drainAt)
		}
	}
	if !covered {
		w.uncovered.Do(func() {
			cli.Warnf(w.cmd, "--health has no effect on some instances: no source tells of the one known as %s", strings.Join(names, ", "))
		})
	}
	return cli.Printable(reason)
}

func isLoopback(address string) bool {
	ip, _ := netip.ParseAddr(address)
	return ip.IsLoopback()
}
