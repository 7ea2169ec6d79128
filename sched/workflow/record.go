package workflow

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
)

// A document is a workflow file, in terms that both formats share.
type document struct {
	records []record
	// sizes has the bytes of the files that are declared apart from any task.
	sizes map[string]float64
	// linkByFiles makes a task without parents wait for the writers of the files that it reads.
	linkByFiles bool

	negative, unsized, unlinked, unknownUse, multiCore, resized, rerun, unspecified input.Tally
}

// A record is one task. Files map from name to bytes, which are nil where the task does not say.
type record struct {
	id                string
	work              time.Duration
	parents, children []string
	reads, writes     map[string]*float64
}

func (d *document) setWork(r *record, seconds float64) error {
	if math.IsNaN(seconds) || seconds >= math.MaxInt64/float64(time.Second) {
		return invalid("task %q has the run time %v s, which is out of range", r.id, seconds)
	}
	if seconds < 0 {
		d.negative.Add(0)
	}
	r.work = time.Duration(math.Round(max(seconds, 0) * float64(time.Second)))
	return nil
}

// use records a file by its link.
func (d *document) use(r *record, name, link string, size *float64) {
	switch strings.ToLower(strings.TrimSpace(link)) {
	case "input":
		addFile(&r.reads, name, size)
	case "output":
		addFile(&r.writes, name, size)
	case "inout":
		addFile(&r.reads, name, size)
		addFile(&r.writes, name, size)
	case "none", "checkpoint": // DAX's links for files that no other job sees
	default:
		d.unknownUse.Add(0)
	}
}

func addFile(files *map[string]*float64, name string, size *float64) {
	if *files == nil {
		*files = map[string]*float64{}
	}
	if size != nil || (*files)[name] == nil {
		(*files)[name] = size
	}
}

func (d *document) graph() (*Graph, error) {
	if len(d.records) == 0 {
		return nil, invalid("the file has no task")
	}
	byID := make(map[string]*record, len(d.records))
	writers := map[string]string{} // the first of each file
	for i, r := range slices.Backward(d.records) {
		byID[r.id] = &d.records[i]
		for name := range r.writes {
			writers[name] = r.id
		}
	}
	for _, r := range d.records {
		for _, id := range r.children {
			child, known := byID[id]
			if !known {
				return nil, invalid("task %q has the child %q, which does not exist", r.id, id)
			}
			child.parents = append(child.parents, r.id)
		}
	}
	if d.linkByFiles {
		// The files may make a cycle, as when a late task overwrites an input. The declared links then stand alone.
		if g, err := d.link(byID, writers, true); err == nil {
			return g, nil
		}
	}
	return d.link(byID, writers, false)
}

// link works on a copy of the document, so that it can be tried again.
func (d document) link(byID map[string]*record, writers map[string]string, byFiles bool) (*Graph, error) {
	tasks := make([]Task, len(d.records))
	for i, r := range d.records {
		if byFiles && len(r.parents) == 0 {
			r.parents = r.writersOfInputs(writers)
		}
		task, received := Task{ID: r.id, Work: r.work}, map[string]bool{}
		if len(r.parents) > 0 {
			task.Inputs = make(map[string]int64)
		}
		for _, id := range r.parents {
			if _, repeated := task.Inputs[id]; repeated {
				continue
			}
			bytes := d.sharedBytes(byID[id], &r, received)
			if bytes >= 1<<62 {
				return nil, invalid("task %q reads %g bytes from %q, which is out of range", r.id, bytes, id)
			}
			task.Needs, task.Inputs[id] = append(task.Needs, id), int64(bytes)
		}
		for name := range r.reads {
			if writer, written := writers[name]; written && writer != r.id && !received[name] {
				d.unlinked.Add(0)
			}
		}
		tasks[i] = task
	}
	g, err := New(tasks)
	if err != nil {
		return nil, err
	}
	g.warnings = slices.Concat(
		d.negative.Warning("negative run times and sizes, taken as zero"),
		d.unsized.Warning("files on links that have no size, taken as empty"),
		d.unlinked.Warning("reads of a file that no parent of the task writes, which add no link or transfer"),
		d.unknownUse.Warning("files left out because their link is not input or output"),
		d.multiCore.Warning("tasks of several cores, each planned on one processor"),
		d.resized.Warning("files listed again with another size, of which the last counts"),
		d.rerun.Warning("repeated executions of a task, of which the last counts"),
		d.unspecified.Warning("executed tasks left out because the specification lacks them"),
	)
	return g, nil
}

func (r *record) writersOfInputs(writers map[string]string) (ids []string) {
	for name := range r.reads {
		if writer, written := writers[name]; written && writer != r.id {
			ids = append(ids, writer)
		}
	}
	slices.Sort(ids)
	return ids
}

// sharedBytes sums the files that parent writes and child reads, and adds them to received.
// It goes through the shorter list of files, which keeps a wide fork or join linear.
func (d *document) sharedBytes(parent, child *record, received map[string]bool) (total float64) {
	if parent == nil {
		return 0 // New reports the reference
	}
	names := parent.writes
	if len(child.reads) < len(names) {
		names = child.reads
	}
	for name := range names {
		written, isWritten := parent.writes[name]
		read, isRead := child.reads[name]
		if !isWritten || !isRead {
			continue
		}
		received[name] = true
		size, declared := d.sizes[name]
		switch {
		case written != nil:
			size = *written
		case declared:
		case read != nil:
			size = *read
		default:
			d.unsized.Add(0)
		}
		if size < 0 {
			d.negative.Add(0)
		}
		total += math.Round(max(size, 0))
	}
	return total
}
