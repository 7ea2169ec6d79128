package machine

import (
	"os/exec"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/proc/reaper"
)

// separator goes before a job's command to take it out of its keeper's process group.
func separator() []string {
	if path, err := exec.LookPath("setsid"); err == nil {
		return []string{path}
	}
	return nil
}

// hasOthers reports whether there may be processes beside a keeper.
func hasOthers(keeper proc.Detached) bool {
	tree := reaper.Tree{Main: keeper.PID, Reaper: keeper.Reaper, ReaperBirth: keeper.ReaperBirth}
	return separator() == nil || len(tree.Groups()) > 1
}
