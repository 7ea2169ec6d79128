package jobcmd

import (
	"fmt"
	"strings"

	"github.com/tenure/tenure/spot/runner"
)

// setVariables applies --env, which overrides what the job file gives any task.
func setVariables(job *runner.Job, assignments []string) error {
	for _, assignment := range assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return fmt.Errorf("--env %s: write NAME=VALUE", name)
		}
		swept := job.Matrix[name] != nil
		for _, t := range job.Graph {
			swept = swept || t.Matrix[name] != nil
			delete(t.Env, name)
		}
		if swept {
			return fmt.Errorf("--env %s: the job's matrix sets that variable", name)
		}
		if job.Env == nil {
			job.Env = map[string]string{}
		}
		job.Env[name] = value
	}
	return nil
}
