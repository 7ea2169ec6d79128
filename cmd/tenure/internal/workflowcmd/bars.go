package workflowcmd

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tenure/tenure/sched/workflow"
)

// withBars applies the values of --bar.
func withBars(g *workflow.Graph, bars []string) (*workflow.Graph, error) {
	if len(bars) == 0 {
		return g, nil
	}
	tasks := make([]workflow.Task, g.Len())
	for i := range tasks {
		tasks[i] = g.Task(i)
	}
	for _, bar := range bars {
		pattern, processors, err := parseBar(bar)
		if err != nil {
			return nil, err
		}
		matches := matchTasks(g, tasks, pattern)
		if len(matches) == 0 {
			return nil, fmt.Errorf("--bar: no task matches %q", pattern)
		}
		for _, i := range matches {
			tasks[i].Barred = append(tasks[i].Barred, processors...)
		}
	}
	return workflow.New(tasks)
}

func parseBar(bar string) (pattern string, processors []int, err error) {
	malformed := fmt.Errorf("--bar takes a task and processor numbers, as in TASK=0,2, not %q", bar)
	at := strings.LastIndex(bar, "=")
	if at < 0 {
		return "", nil, malformed
	}
	for item := range strings.SplitSeq(bar[at+1:], ",") {
		processor, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil {
			return "", nil, malformed
		}
		processors = append(processors, processor)
	}
	return bar[:at], processors, nil
}

// matchTasks takes pattern as a glob only if it is no task's ID.
func matchTasks(g *workflow.Graph, tasks []workflow.Task, pattern string) (matches []int) {
	if i, exact := g.Index(pattern); exact {
		return []int{i}
	}
	for i, task := range tasks {
		// A malformed pattern matches nothing, which the caller reports.
		if matched, _ := path.Match(pattern, task.ID); matched {
			matches = append(matches, i)
		}
	}
	return matches
}
