package healthcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/bmcurl"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/health"
)

// evidence is what all the sources said.
type evidence struct {
	nodes  map[string]*health.Node
	fleets []health.Fleet
	// needsSize is true if some log of outages does not give its fleet's size.
	needsSize bool
}

func (e *evidence) node(name string) *health.Node {
	if e.nodes[name] == nil {
		e.nodes[name] = new(health.Node)
	}
	return e.nodes[name]
}

func (f *flags) gather(cmd *cobra.Command, args []string, at time.Time) (*evidence, error) {
	ctx := cmd.Context()
	e := &evidence{nodes: map[string]*health.Node{}}
	var controllers []bmcurl.Controller
	for _, arg := range args {
		name, source := splitSource(arg)
		if !strings.Contains(source, "://") {
			if err := e.addFile(cmd, name, source, f.fleetSize); err != nil {
				return nil, cli.BadInput(err)
			}
			continue
		}
		c, err := bmcurl.Open(name, source, f.ca, cli.Warnings(cmd))
		if err != nil {
			return nil, cli.BadInput(err)
		}
		controllers = append(controllers, c)
	}
	f.warnOfUnused(cmd, e, controllers)
	for _, node := range e.nodes {
		retime(node.Snapshots, at, f.every)
	}
	for round := 0; round < f.polls && len(controllers) > 0; round++ {
		if round > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(cmp.Or(f.every, time.Minute)):
			}
		}
		for _, c := range controllers {
			limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
			snapshot, err := c.Poll(limited)
			cancel()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Name, err)
			}
			snapshot.Time = cmp.Or(at, snapshot.Time)
			e.node(c.Name).Snapshots = append(e.node(c.Name).Snapshots, snapshot)
		}
	}
	return e, nil
}

// splitSource takes NODE= off the front, unless it is part of a file's name or a URL.
func splitSource(arg string) (name, source string) {
	name, source, found := strings.Cut(arg, "=")
	if _, err := os.Stat(arg); err == nil || !found || strings.Contains(name, "://") {
		return "", arg
	}
	return name, source
}

func (e *evidence) addFile(cmd *cobra.Command, name, path string, fleetSize int) error {
	records, err := health.ReadFile(path)
	if err != nil {
		return err
	}
	for _, warning := range records.Warnings {
		cli.Warnf(cmd, "%s: %s", path, warning)
	}
	if name != "" && namesItsNodes(records) {
		cli.Warnf(cmd, "%s= has no effect on %s, which names its nodes", name, path)
	}
	if snapshot := records.Snapshot; snapshot != nil {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		snapshot.Time = info.ModTime()
		node := e.node(cmp.Or(name, path))
		node.Snapshots = append(node.Snapshots, *snapshot)
	}
	for named, changes := range records.States {
		node := e.node(cmp.Or(named, name, path))
		node.States = append(node.States, changes...)
	}
	for _, fleet := range records.Fleets {
		e.needsSize = e.needsSize || fleet.Size == 0
		fleet.Size = cmp.Or(fleet.Size, fleetSize)
		for i, outage := range fleet.Outages {
			if outage.Node == "" && fleet.Name == "" {
				fleet.Outages[i].Node = cmp.Or(name, path)
			}
		}
		if i := slices.IndexFunc(e.fleets, func(f health.Fleet) bool { return f.Name == fleet.Name }); i >= 0 {
			e.fleets[i].Size = max(e.fleets[i].Size, fleet.Size)
			e.fleets[i].Outages = append(e.fleets[i].Outages, fleet.Outages...)
		} else {
			e.fleets = append(e.fleets, fleet)
		}
	}
	return nil
}

// retime spaces the files' snapshots evenly if every is set, and moves them so that the newest is at at, if that is.
func retime(snapshots []health.Snapshot, at time.Time, every time.Duration) {
	if len(snapshots) == 0 {
		return
	}
	newest := slices.MaxFunc(snapshots, func(a, b health.Snapshot) int { return a.Time.Compare(b.Time) }).Time
	for i := range snapshots {
		before := newest.Sub(snapshots[i].Time)
		if every > 0 {
			before = every * time.Duration(len(snapshots)-1-i)
		}
		snapshots[i].Time = cmp.Or(at, newest).Add(-before)
	}
}

// assess rates each node at at or, if that is zero, at the latest time that its sources tell of.
func (e *evidence) assess(at time.Time, opts health.Options) []nodeReport {
	latest := map[string]time.Time{}
	for _, fleet := range e.fleets {
		_, end := fleet.Span()
		model := health.NewOutageModel(fleet, cmp.Or(at, end))
		for _, name := range model.Nodes() {
			fullName := strings.Trim(fleet.Name+"/"+name, "/")
			if fleet.Name == "" {
				fullName = name
			}
			e.node(fullName).Name, e.node(fullName).Outages, latest[fullName] = name, model, end
		}
	}
	var statesEnd time.Time // a state holds as long as the log goes on, for any node
	for _, node := range e.nodes {
		for _, change := range node.States {
			statesEnd = later(statesEnd, change.Time)
		}
	}
	reports := []nodeReport{}
	for name, node := range e.nodes {
		now := latest[name]
		if len(node.States) > 0 {
			now = later(now, statesEnd)
		}
		for _, snapshot := range node.Snapshots {
			now = later(now, snapshot.Time)
		}
		now = cmp.Or(at, now).UTC()
		reports = append(reports, nodeReport{name, now, health.Assess(*node, now, opts)})
	}
	return reports
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
