package runner

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// advise points out what is likely to be a mistake, and is not certainly one.
func (c *controller) advise(format string, args ...any) {
	c.emit(Event{Kind: EventWarning, Message: fmt.Sprintf(format, args...)})
}

func (c *controller) adviseOnFiles() {
	placed := map[string]bool{}
	for _, file := range c.files {
		if placed[file.name] = true; file.mode.IsRegular() && isCRLFScript(file.source) {
			c.advise("%s has Windows line endings, which a shell will not run", file.name)
		}
	}
	for _, t := range c.tasks[:max(len(c.job.Graph), 1)] {
		for _, word := range words(t.spec.Command) {
			name := filepath.Clean(word)
			if !filepath.IsLocal(name) || placed[name] {
				continue
			}
			if info, err := os.Stat(filepath.Join(c.job.Dir, name)); err == nil && info.Mode().IsRegular() {
				placed[name] = true
				c.advise("the command names %s, which will not be on the instance unless it is listed under files", name)
			}
		}
	}
}

func isCRLFScript(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	first, _ := bufio.NewReader(f).ReadSlice('\n')
	line := string(first)
	return strings.HasSuffix(line, "\r\n") && (strings.HasPrefix(line, "#!") || filepath.Ext(path) == ".sh")
}

// adviseOnPlan compares a plan with the job's limits.
func (c *controller) adviseOnPlan(plan Plan) {
	limits := c.job.Limits
	if limits.Spend > 0 && c.spent()+plan.ExpectedCost > limits.Spend {
		c.advise("the expected cost is above limits.spend, %g", limits.Spend)
	}
	if len(plan.Pools) == 0 {
		return
	}
	expected := plan.Pools[0].ExpectedTime
	if limits.Time > 0 && expected > c.record.SubmittedAt.Add(limits.Time).Sub(c.now) {
		c.advise("task %s is not expected to finish within limits.time, %v", plan.Task, limits.Time)
	}
	t := c.tasks[slices.IndexFunc(c.tasks, func(t *task) bool { return t.Name == plan.Task })]
	if t.spec.CheckpointMode == ModeNone && expected > 2*t.Estimate+time.Hour {
		c.advise("task %s will mostly be redoing lost work; set checkpoint.mode", t.Name)
	}
}
