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
// "jobs" or "tasks"; 1.5 splits it between specification and execution.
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
	Parents, Children         []string
	Files                     []wfFile
	InputFiles, OutputFiles   []string
}

type wfFile struct {
	ID, Name, Link    string
	Size, SizeInBytes float64
}

func readWfFormat(text []byte) ([]record, error) {
	if err := checkWfOutline(text); err != nil {
		return nil, err
	}
	var doc wfDocument[wfTask, wfFile]
	if err := decodeJSON(text, &doc); err != nil {
		return nil, err
	}
	w := doc.Workflow
	if len(w.Specification.Tasks) > 0 {
		return splitRecords(w.Specification.Tasks, w.Specification.Files, w.Execution.Tasks)
	}
	return inlineRecords(append(w.Jobs, w.Tasks...))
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
		return invalid("WfFormat %s is not supported; 1.0 to 1.5 are", version)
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

func (t wfTask) record(id string, seconds *float64) (record, error) {
	r := record{id: id, parents: t.Parents, children: t.Children}
	if seconds == nil {
		return r, invalid("task %q has no run time", id)
	}
	err := r.setWork(*seconds)
	return r, err
}

func inlineRecords(tasks []wfTask) ([]record, error) {
	records := make([]record, len(tasks))
	for i, task := range tasks {
		r, err := task.record(cmp.Or(task.Name, task.ID), cmp.Or(task.RuntimeInSeconds, task.Runtime))
		if err != nil {
			return nil, err
		}
		for _, file := range task.Files {
			r.use(cmp.Or(file.Name, file.ID), file.Link, cmp.Or(file.SizeInBytes, file.Size))
		}
		records[i] = r
	}
	return records, nil
}

func splitRecords(tasks []wfTask, files []wfFile, runs []wfTask) ([]record, error) {
	sizes := make(map[string]float64, len(files))
	for _, file := range files {
		sizes[file.ID] = file.SizeInBytes
	}
	seconds := make(map[string]*float64, len(runs))
	for _, run := range runs {
		seconds[run.ID] = run.RuntimeInSeconds
	}
	records := make([]record, len(tasks))
	for i, task := range tasks {
		r, err := task.record(task.ID, seconds[task.ID])
		if err != nil {
			return nil, err
		}
		for _, name := range task.InputFiles {
			addFile(&r.reads, name, sizes[name])
		}
		for _, name := range task.OutputFiles {
			addFile(&r.writes, name, sizes[name])
		}
		records[i] = r
	}
	return records, nil
}
