package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/internal/link"
)

// findAgents returns the agents' absolute paths by architecture. Unless the
// options name the agents, it builds those that the job needs and that are not installed.
func (r *Runner) findAgents(ctx context.Context, job Job) (map[string]string, error) {
	installed, err := link.FindAgents(r.opts.Agents)
	if err != nil && len(r.opts.Agents) > 0 {
		return nil, err
	}
	found := map[string]string{}
	for arch, path := range installed {
		if found[arch], err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	if len(r.opts.Agents) > 0 {
		return found, nil
	}
	wanted := map[string]bool{}
	for _, t := range job.distinctTasks() {
		if arch := t.Resources.Arch; found[arch] == "" && (arch != "" || len(found) == 0) {
			wanted[cmp.Or(arch, "amd64")] = true
		}
	}
	for _, arch := range slices.Sorted(maps.Keys(wanted)) {
		r.opts.Logger.Warn("no tenure-agent is installed; building one, which takes minutes the first time", "arch", arch)
		if found[arch], err = link.BuildAgent(ctx, arch); err != nil {
			return nil, fmt.Errorf("no tenure-agent for Linux on %s was found, and none could be built (%w); install one with: %s", arch, err, link.InstallCommand(arch))
		}
	}
	return found, nil
}
