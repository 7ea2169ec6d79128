package runner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/wire"
)

const (
	// maxNeeds bounds the pairs of a task and one that it needs, which two sweeps multiply.
	maxNeeds = 1_000_000
	// maxLabel keeps a task's folder within any file system's limit.
	maxLabel = 200
)

// A member is a task as it runs. A Task with a Matrix or Each is a stage that has one for each combination.
type member struct {
	// Task has the member's own Name, Env and Needs.
	Task
	// values has its value on each of the stage's axes.
	values []string
	// item is the index of its file in the listing of Each.
	item int
	// needDirs renames, under inputs/, the needs that are the one match in their stage.
	needDirs map[string]string
}

// An axis is a variable of a matrix, or the files of an Each.
type axis struct {
	name   string
	values []string
	items  bool
}

func (t Task) sweeps() bool { return len(t.Matrix) > 0 || t.Each != "" }
func (j Job) sweeps() bool  { return len(j.Matrix) > 0 || j.Each != "" }

// axes gives an Each that has not been listed a single file.
func (t Task) axes(listed map[string]*dataset.Set) (axes []axis) {
	if t.Each != "" {
		files := axis{name: "each " + t.Each, values: []string{"item"}, items: true}
		if set := listed[t.Each]; set != nil {
			files.values = make([]string, len(set.Files))
			for i, f := range set.Files {
				files.values[i] = f.Path
			}
		}
		axes = append(axes, files)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Matrix)) {
		axes = append(axes, axis{name: name, values: t.Matrix[name]})
	}
	return axes
}

// combinations stops counting once it has passed maxTasks.
func combinations(axes []axis) int {
	n := int64(1)
	for _, a := range axes {
		n = min(n*int64(len(a.values)), maxTasks+1)
	}
	return int(n)
}

// A stage is a Task and its members.
type stage struct {
	axes    []axis
	members []member
}

// members lists the job's tasks with every sweep expanded. listed has the files of each Each.
func (j Job) members(listed map[string]*dataset.Set) ([]member, error) {
	tasks, count := j.tasks(), 0
	stages := make(map[string]stage, len(tasks))
	for _, t := range tasks {
		axes := t.axes(listed)
		count += combinations(axes)
		if count > maxTasks {
			return nil, badField(j.sweepField(), "a job has at most %d tasks", maxTasks)
		}
		prefix := t.Name + "/"
		if len(j.Graph) == 0 {
			prefix = ""
		}
		stages[t.Name] = stage{axes, t.expand(prefix, axes)}
	}
	all, needs := make([]member, 0, count), 0
	for i, t := range tasks {
		for _, name := range t.Needs {
			added, err := stages[t.Name].link(name, stages[name], maxNeeds-needs)
			if err != nil {
				return nil, badField(fmt.Sprintf("tasks.%d.needs", i), "%v", err)
			}
			needs += added
		}
		all = append(all, stages[t.Name].members...)
	}
	return all, nil
}

func (j Job) sweepField() string {
	switch {
	case j.Each != "":
		return "each"
	case len(j.Matrix) > 0:
		return "matrix"
	}
	return "tasks"
}

func (t Task) expand(prefix string, axes []axis) []member {
	t.Needs = nil
	if len(axes) == 0 {
		return []member{{Task: t}}
	}
	members, taken := make([]member, combinations(axes)), map[string]bool{}
	for i := range members {
		m := member{Task: t, values: make([]string, len(axes))}
		if len(t.Matrix) > 0 {
			m.Env = map[string]string{}
			maps.Copy(m.Env, t.Env)
		}
		parts, rest := make([]string, len(axes)), i
		for k, a := range slices.Backward(axes) {
			position := rest % len(a.values)
			m.values[k], rest = a.values[position], rest/len(a.values)
			if a.items {
				m.item, parts[k] = position, escape(m.values[k])
			} else {
				m.Env[a.name], parts[k] = m.values[k], a.name+"="+escape(m.values[k])
			}
		}
		m.Name = prefix + label(strings.Join(parts, ","), taken)
		members[i] = m
	}
	return members
}

// escape percent-encodes what a folder's name could not hold on some system, or would hide it.
func escape(value string) string {
	var escaped strings.Builder
	for i, r := range value {
		inner := i > 0 && i < len(value)-1
		if unicode.IsLetter(r) || unicode.IsNumber(r) || strings.ContainsRune("_-+@", r) || r == '.' && inner {
			escaped.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}

// label adds a hash to a name that is too long, or that differs from a taken one only in letter case.
func label(name string, taken map[string]bool) string {
	if len(name) > maxLabel || taken[strings.ToLower(name)] {
		sum := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s~%x", strings.ToValidUTF8(name[:min(len(name), maxLabel)], ""), sum[:6])
	}
	taken[strings.ToLower(name)] = true
	return name
}

// link makes each member need those of another stage that agree with it on the
// axes that the two share. It returns the number of needs, which is at most limit.
func (s stage) link(name string, needed stage, limit int) (count int, err error) {
	if len(needed.axes) == 0 { // or there is no such task, which the graph will report
		for i := range s.members {
			s.members[i].Needs = append(s.members[i].Needs, name)
		}
		return 0, nil
	}
	var ours, theirs []int
	for k, a := range needed.axes {
		if i := slices.IndexFunc(s.axes, func(own axis) bool { return own.name == a.name }); i >= 0 {
			ours, theirs = append(ours, i), append(theirs, k)
		}
	}
	agreeing := map[string][]string{}
	for _, m := range needed.members {
		key := m.valuesOn(theirs)
		agreeing[key] = append(agreeing[key], m.Name)
	}
	for i := range s.members {
		m := &s.members[i]
		matches := agreeing[m.valuesOn(ours)]
		count += len(matches)
		if len(matches) == 0 {
			return 0, fmt.Errorf("no task of %s has the values of %s", name, m.Name)
		} else if count > limit {
			return 0, fmt.Errorf("the tasks of the sweeps have more than %d needs", maxNeeds)
		}
		m.Needs = append(m.Needs, matches...)
		if len(theirs) == len(needed.axes) {
			if m.needDirs == nil {
				m.needDirs = map[string]string{}
			}
			m.needDirs[matches[0]] = name
		}
	}
	return count, nil
}

func (m member) valuesOn(axes []int) string {
	var key strings.Builder
	for _, k := range axes {
		key.WriteString(m.values[k] + "\x00")
	}
	return key.String()
}

func (c *checker) matrix(field string, matrix map[string][]string) {
	for _, name := range slices.Sorted(maps.Keys(matrix)) {
		values, field := matrix[name], field+"."+name
		c.require(validVariable.MatchString(name), field, "is not a variable name")
		c.require(name != wire.EnvTaskIndex && name != wire.EnvAttempt, field, "is a variable that Tenure sets")
		c.require(len(values) > 0, field, "has no values")
		seen := map[string]bool{}
		for _, value := range values {
			c.require(!seen[value], field, "has the value %q twice", value)
			c.require(!strings.ContainsRune(value, 0), field, "has a value with a NUL")
			seen[value] = true
		}
	}
}

func (j Job) checkSweeps(c *checker) {
	c.matrix("matrix", j.Matrix)
	c.require(!j.sweeps() || j.Tasks <= 1, "tasks", "a count cannot be combined with matrix or each; add a variable such as SEED to the matrix")
	c.require(!j.sweeps() || j.StartFrom == "", "start_from", "cannot be combined with matrix or each")
	for i, t := range j.Graph {
		c.matrix(fmt.Sprintf("tasks.%d.matrix", i), t.Matrix)
	}
	if c.err == nil && (j.sweeps() || slices.ContainsFunc(j.Graph, Task.sweeps)) {
		_, c.err = j.members(nil)
	}
}
