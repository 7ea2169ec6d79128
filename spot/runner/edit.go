package runner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/wire"
)

// An inventory is a job's files at submission, by which an edit is noticed and named.
type inventory struct {
	// Files has a hash of each file's content, and its mode.
	Files map[string]string `json:"files,omitempty"`
	// Start is a hash of the folder StartFrom.
	Start string `json:"start,omitempty"`
}

// newInventory takes the digest of listFiles: a line for each file, and then the lines of StartFrom.
func newInventory(files []artifact.File, digest []byte) *inventory {
	lines := strings.SplitN(string(digest), "\n", len(files)+1)
	found := &inventory{Files: make(map[string]string, len(files))}
	for i, file := range files {
		mode := file.Mode
		if !mode.IsRegular() {
			mode = mode.Type() // no more of it reaches an instance
		}
		found.Files[filepath.ToSlash(file.Name)] = fmt.Sprintf("%s %v", lines[i][strings.LastIndexByte(lines[i], ' ')+1:], mode)
	}
	if start := lines[len(files)]; start != "" {
		found.Start = fmt.Sprintf("%x", sha256.Sum256([]byte(start)))
	}
	return found
}

// firstDifference returns the least key whose values differ, and how.
func firstDifference(before, after map[string]string) (key, how string) {
	note := func(k, change string) {
		if how == "" || k < key {
			key, how = k, change
		}
	}
	for k, was := range before {
		if is, kept := after[k]; !kept {
			note(k, "was removed")
		} else if is != was {
			note(k, "has changed")
		}
	}
	for k := range after {
		if _, had := before[k]; !had {
			note(k, "is new")
		}
	}
	return key, how
}

// An edit compares a job with the one that had its name before.
type edit struct {
	before, after         definition
	dataBefore, dataAfter dataOrders
	// everything, if set, is a change that touches every task.
	everything string
	earlier    map[string]int // the index of each earlier task
	was, is    []member
}

func newEdit(before, after definition, sameBucket bool) (e *edit, err error) {
	e = &edit{before: before, after: after, dataBefore: before.Data.orders(), dataAfter: after.Data.orders(), earlier: map[string]int{}}
	if e.was, err = before.members(); err != nil {
		return nil, err
	}
	for i, m := range e.was {
		e.earlier[m.Name] = i
	}
	if sameBucket {
		e.everything = e.jobChange()
	} else {
		e.everything = "the bucket has changed"
	}
	e.is, err = after.members()
	return e, err
}

func (e *edit) jobChange() string {
	was, is := e.before.Inventory, e.after.Inventory
	if was == nil {
		return "the release that submitted it kept no record of its commands and files"
	}
	name, how := firstDifference(was.Files, is.Files)
	content := func(mark string) string { return strings.Split(mark, " ")[0] }
	switch {
	case how != "" && content(was.Files[name]) == content(is.Files[name]):
		return fmt.Sprintf("the mode of the file %s has changed", name)
	case how != "":
		return fmt.Sprintf("the file %s %s", name, how)
	case was.Start != is.Start:
		return "start_from has changed"
	case !slices.Equal(e.before.Job.Setup, e.after.Job.Setup):
		return "setup has changed"
	}
	if name, how := firstDifference(e.before.Job.Env, e.after.Job.Env); how != "" && len(e.after.Job.Setup) > 0 {
		return fmt.Sprintf("the variable %s, which setup sees, %s", name, how)
	}
	return ""
}

// change says how task i differs from the earlier one of its name, or returns "". It does not look at the tasks that it needs.
func (e *edit) change(i int) string {
	is := e.is[i]
	index, had := e.earlier[is.Name]
	if !had && e.before.Inventory != nil {
		return "it is new"
	} else if e.everything != "" {
		return e.everything
	}
	was := e.was[index]
	readsIndex := func(word string) bool { return strings.Contains(word, wire.EnvTaskIndex) }
	variable, how := firstDifference(was.Env, is.Env)
	switch {
	case !slices.Equal(was.Command, is.Command):
		return "its command has changed"
	case was.Image != is.Image:
		return "its image has changed"
	case e.before.Job.layout(was.Task) != e.after.Job.layout(is.Task):
		return "its nodes have changed"
	case how != "":
		return fmt.Sprintf("its variable %s %s", variable, how)
	case !maps.Equal(was.needsByDir(), is.needsByDir()):
		return "the tasks that it needs have changed"
	case index != i && !is.sweeps() && (i < e.after.bag() || index < e.before.bag() || slices.ContainsFunc(is.Command, readsIndex)):
		return "its index has changed"
	}
	return e.dataChange(was, is)
}

// savesMemory reports whether task i is or was in mode process.
func (e *edit) savesMemory(i int) bool {
	index, had := e.earlier[e.is[i].Name]
	return e.is[i].CheckpointMode == ModeProcess || had && e.was[index].CheckpointMode == ModeProcess
}

func (m member) needsByDir() map[string]string {
	dirs := make(map[string]string, len(m.Needs))
	for _, need := range m.Needs {
		dirs[cmp.Or(m.needDirs[need], need)] = need
	}
	return dirs
}

func (e *edit) dataChange(was, is member) string {
	digests := func(orders []wire.Data) map[string]string {
		byName := make(map[string]string, len(orders))
		for _, data := range orders {
			byName[data.Name] = data.Digest
		}
		return byName
	}
	name, how := firstDifference(digests(e.dataBefore.of(was)), digests(e.dataAfter.of(is)))
	before, after := e.before.Data.Inputs[was.Inputs[name]], e.after.Data.Inputs[is.Inputs[name]]
	switch {
	case how == "":
		return ""
	case name == "":
		return "its item " + how
	case before != nil && after != nil && !after.Single:
		return fmt.Sprintf("its input %s has changed at %s", name, cmp.Or(dataset.FirstChange(before, after), "its source"))
	}
	return fmt.Sprintf("its input %s %s", name, how)
}

// summary names one change.
func (e *edit) summary() string {
	if e.everything != "" {
		return e.everything
	}
	names := make(map[string]bool, len(e.is))
	for i, m := range e.is {
		if why := e.change(i); why != "" {
			return fmt.Sprintf("task %s: %s", m.Name, why)
		}
		names[m.Name] = true
	}
	if i := slices.IndexFunc(e.was, func(m member) bool { return !names[m.Name] }); i >= 0 {
		return fmt.Sprintf("task %s was removed", e.was[i].Name)
	}
	return "its tasks or files are in another order"
}

// reasons says for each task why it cannot keep the earlier result, or has "" if it can.
// finished reports whether the earlier task of that name has a result.
func (e *edit) reasons(finished func(name string) bool) []string {
	index := make(map[string]int, len(e.is))
	for i, m := range e.is {
		index[m.Name] = i
	}
	reasons, decided := make([]string, len(e.is)), make([]bool, len(e.is))
	var decide func(i int) string
	decide = func(i int) string {
		if decided[i] {
			return reasons[i]
		}
		why, m := e.change(i), e.is[i]
		for k := 0; why == "" && k < len(m.Needs); k++ {
			if decide(index[m.Needs[k]]) != "" {
				why = fmt.Sprintf("it needs %s, which runs", m.Needs[k])
			}
		}
		if why == "" && !finished(m.Name) {
			why = unfinished
		}
		reasons[i], decided[i] = why, true
		return why
	}
	for i := range e.is {
		decide(i)
	}
	return reasons
}

const unfinished = "it has not finished"
