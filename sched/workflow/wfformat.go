package workflow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// A wfDocument covers all schemas. Up to 1.4 a task is one object, under
// "jobs" or "tasks"; from 1.5 it is split between specification and execution.
type wfDocument[T, F any] struct {
	SchemaVersion json.Number
	Workflow      *struct {
		Jobs, Tasks   []T
		Specification struct {
			Tasks []T
			Files []F
		}
		Execution struct{ Tasks []T }
	}
}

type wfTask struct {
	ID, Name                  string
	Runtime, RuntimeInSeconds *float64
	Cores, CoreCount          float64
	Parents, Children         []string
	Files                     []wfFile
	InputFiles, OutputFiles   []string
}

type wfFile struct {
	ID, Name, Path, Link string
	Size, SizeInBytes    *float64
}

func (d *document) readWfFormat(text []byte) error {
	if err := checkWfOutline(text); err != nil {
		return err
	}
	var doc wfDocument[wfTask, wfFile]
	if err := decodeJSON(text, &doc); err != nil {
		return err
	}
	w := doc.Workflow
	if len(w.Specification.Tasks) > 0 {
		return d.addSplit(w.Specification.Tasks, w.Specification.Files, w.Execution.Tasks)
	}
	return d.addInline(append(w.Jobs, w.Tasks...))
}

// checkWfOutline decodes into empty structs, which counts the tasks before any memory is spent on them.
func checkWfOutline(text []byte) error {
	if bytes.Count(text, []byte(",")) > maxValues {
		return tooMany("values", maxValues)
	}
	var outline wfDocument[struct{}, struct{}]
	if err := decodeJSON(text, &outline); err != nil {
		return err
	}
	w := outline.Workflow
	switch version := outline.SchemaVersion.String(); {
	case w == nil:
		return fmt.Errorf(`%w: there is no "workflow" key`, ErrUnknownFormat)
	case version != "" && version != "1" && !strings.HasPrefix(version, "1."):
		return invalid("WfFormat %s is not supported; 1.0 to 1.6 are", version)
	case max(len(w.Jobs)+len(w.Tasks), len(w.Specification.Tasks), len(w.Execution.Tasks)) > maxTasks:
		return tooMany("tasks", maxTasks)
	}
	return nil
}

func decodeJSON[T any](text []byte, into *T) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) }
	err := json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s cannot be a JSON %s", line(wrong.Offset), wrong.Field, wrong.Value)
	}
	return err
}

// add returns a new record, given the part of a task that tells how it ran.
func (d *document) add(r record, run wfTask) (*record, error) {
	seconds := cmp.Or(run.RuntimeInSeconds, run.Runtime)
	if seconds == nil {
		return nil, invalid("task %q has no run time", r.id)
	}
	if max(run.Cores, run.CoreCount) > 1 {
		d.multiCore.Add(0)
	}
	err := d.setWork(&r, *seconds)
	d.records = append(d.records, r)
	return &d.records[len(d.records)-1], err
}

// addInline follows WfCommons' migration to 1.5: a task is referred to by name or
// ID, a file is its path and name, and files link a task that names no parent.
func (d *document) addInline(tasks []wfTask) error {
	d.linkByFiles = true
	bearers := make(map[string]int, len(tasks))
	for _, task := range tasks {
		bearers[task.Name]++
	}
	idOf := func(task wfTask) string {
		if task.Name != "" && task.ID != "" && bearers[task.Name] > 1 {
			return task.Name + "_" + task.ID
		}
		return cmp.Or(task.Name, task.ID)
	}
	byID := make(map[string]string, len(tasks))
	for _, task := range tasks {
		byID[task.ID] = idOf(task)
	}
	for _, task := range tasks {
		for _, references := range [][]string{task.Parents, task.Children} {
			for i, reference := range references {
				id, isID := byID[reference]
				switch n := bearers[reference]; {
				case n != 1 && isID:
					references[i] = id
				case n > 1:
					return invalid("task %q refers to %q, which is the name of %d tasks", idOf(task), reference, n)
				}
			}
		}
		r, err := d.add(record{id: idOf(task), parents: task.Parents, children: task.Children}, task)
		if err != nil {
			return err
		}
		for _, file := range task.Files {
			name := cmp.Or(file.Name, file.ID)
			if file.Path != "" {
				name = strings.TrimSuffix(file.Path, "/") + "/" + strings.TrimPrefix(name, "/")
			}
			d.use(r, name, file.Link, cmp.Or(file.SizeInBytes, file.Size))
		}
	}
	return nil
}

func (d *document) addSplit(tasks []wfTask, files []wfFile, runs []wfTask) error {
	d.sizes = make(map[string]float64, len(files))
	for _, file := range files {
		size := cmp.Or(file.SizeInBytes, file.Size)
		if size == nil {
			continue
		}
		if earlier, repeated := d.sizes[file.ID]; repeated && earlier != *size {
			d.resized.Add(0)
		}
		d.sizes[file.ID] = *size
	}
	runsByID := make(map[string]wfTask, len(runs))
	for _, run := range runs {
		if _, repeated := runsByID[run.ID]; repeated {
			d.rerun.Add(0)
		}
		runsByID[run.ID] = run
	}
	for _, task := range tasks {
		r, err := d.add(record{id: task.ID, parents: task.Parents, children: task.Children}, runsByID[task.ID])
		if err != nil {
			return err
		}
		for _, name := range task.InputFiles {
			addFile(&r.reads, name, nil)
		}
		for _, name := range task.OutputFiles {
			addFile(&r.writes, name, nil)
		}
	}
	for _, task := range tasks {
		delete(runsByID, task.ID)
	}
	d.unspecified.N = len(runsByID)
	return nil
}
