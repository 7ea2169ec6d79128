package workflow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
)

// ErrUnknownFormat is wrapped by Read's error for text that is neither WfFormat nor DAX.
var ErrUnknownFormat = errors.New("neither WfFormat JSON nor Pegasus DAX")

// The limits of Read.
const (
	maxFileBytes = 128 << 20
	maxTasks     = 500_000
	maxValues    = 5_000_000
	maxXMLDepth  = 32
)

// Read reads a workflow in WfFormat 1.0 to 1.5 or Pegasus DAX, plain or
// compressed. A link carries the files that the parent writes and the child
// reads, at the size that the parent declares. Negative run times and sizes
// count as zero. It refuses more than 128 MiB of text, 500,000 tasks or
// 5,000,000 values.
func Read(r io.Reader) (*Graph, error) {
	text, err := input.ReadAll(r, maxFileBytes)
	if err != nil {
		return nil, err
	}
	var records []record
	switch start := bytes.TrimSpace(text); {
	case bytes.HasPrefix(start, []byte("{")):
		records, err = readWfFormat(text)
	case bytes.HasPrefix(start, []byte("<")):
		records, err = readDAX(text)
	default:
		err = ErrUnknownFormat
	}
	if err != nil {
		return nil, err
	}
	return assemble(records)
}

// ReadFile is Read on the named file.
func ReadFile(path string) (*Graph, error) { return input.File(path, Read) }

func tooMany(what string, limit int) error {
	return fmt.Errorf("%w: more than %d %s", input.ErrTooLarge, limit, what)
}

// A record is a task as both formats describe it. Files map from name to bytes.
type record struct {
	id                string
	work              time.Duration
	parents, children []string
	reads, writes     map[string]float64
}

func (r *record) setWork(seconds float64) error {
	if math.IsNaN(seconds) || seconds >= math.MaxInt64/float64(time.Second) {
		return invalid("task %q has the run time %v s, which is out of range", r.id, seconds)
	}
	r.work = time.Duration(math.Round(max(seconds, 0) * float64(time.Second)))
	return nil
}

// use records a file by its link, which is input, output or inout.
func (r *record) use(name, link string, size float64) {
	link = strings.ToLower(strings.TrimSpace(link))
	if link == "input" || link == "inout" {
		addFile(&r.reads, name, size)
	}
	if link == "output" || link == "inout" {
		addFile(&r.writes, name, size)
	}
}

func addFile(files *map[string]float64, name string, size float64) {
	if *files == nil {
		*files = map[string]float64{}
	}
	(*files)[name] = max(size, 0)
}

func assemble(records []record) (*Graph, error) {
	if len(records) == 0 {
		return nil, invalid("the file has no task")
	}
	byID := make(map[string]*record, len(records))
	for i := range records {
		byID[records[i].id] = &records[i]
	}
	for _, r := range records {
		for _, id := range r.children {
			child, known := byID[id]
			if !known {
				return nil, invalid("task %q has the child %q, which does not exist", r.id, id)
			}
			child.parents = append(child.parents, r.id)
		}
	}
	tasks := make([]Task, len(records))
	for i, r := range records {
		task := Task{ID: r.id, Work: r.work}
		if len(r.parents) > 0 {
			task.Inputs = make(map[string]int64)
		}
		for _, id := range r.parents {
			if _, repeated := task.Inputs[id]; !repeated {
				task.Needs, task.Inputs[id] = append(task.Needs, id), sharedBytes(byID[id], &r)
			}
		}
		tasks[i] = task
	}
	return New(tasks)
}

// sharedBytes goes through the shorter list of files, which keeps a wide fork or join linear.
func sharedBytes(parent, child *record) int64 {
	if parent == nil {
		return 0 // New reports the reference
	}
	names := parent.writes
	if len(child.reads) < len(names) {
		names = child.reads
	}
	total := 0.0
	for name := range names {
		if _, read := child.reads[name]; read {
			total += math.Round(parent.writes[name])
		}
	}
	return int64(min(total, 1<<62))
}
