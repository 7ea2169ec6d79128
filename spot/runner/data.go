package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/internal/core"
)

const (
	gib = 1 << 30
	// spareData is what an instance keeps of data that no task is using, unless the job states its disk.
	spareData = 4 * gib
)

// datasets are a job's data as it was at submission, by the path, URL or pattern that the job gives.
type datasets struct {
	// Prefix is where the job's bucket has the files and listings.
	Prefix string                  `json:"prefix"`
	Inputs map[string]*dataset.Set `json:"inputs,omitempty"`
	Each   map[string]*dataset.Set `json:"each,omitempty"`
}

// dataPrefix is shared by the jobs of a state, and by no other state, whose gc cannot know what they need.
func (r *Runner) dataPrefix() string { return "data/" + r.store.ID + "/" }

func (d datasets) all() []*dataset.Set {
	return slices.AppendSeq(slices.Collect(maps.Values(d.Inputs)), maps.Values(d.Each))
}

// listData reads every local input, and lists those in buckets.
func (r *Runner) listData(ctx context.Context, job Job, skipped ...string) (found datasets, err error) {
	lister := dataset.Lister{Dir: job.Dir, Prefix: r.dataPrefix(), Skipped: skipped}
	found = datasets{Prefix: lister.Prefix, Inputs: map[string]*dataset.Set{}, Each: map[string]*dataset.Set{}}
	for _, t := range job.distinctTasks() {
		for _, name := range slices.Sorted(maps.Keys(t.Inputs)) {
			if source := t.Inputs[name]; found.Inputs[source] == nil {
				found.Inputs[source], err = lister.Input(ctx, source)
			}
			if err != nil {
				return found, badField("inputs."+name, "%v", err)
			}
		}
		if t.Each != "" && found.Each[t.Each] == nil {
			found.Each[t.Each], err = lister.Each(ctx, t.Each)
		}
		if err != nil {
			return found, badField("each", "%v", err)
		}
	}
	if len(found.all()) == 0 {
		return datasets{}, nil
	}
	return found, nil
}

// dataOrders makes the orders for tasks' data, and describes each input once.
type dataOrders struct {
	datasets
	described map[*dataset.Set]wire.Data
}

func (d datasets) orders() dataOrders { return dataOrders{d, map[*dataset.Set]wire.Data{}} }

func (o dataOrders) whole(set *dataset.Set) wire.Data {
	if _, known := o.described[set]; !known {
		o.described[set] = set.Whole(o.Prefix)
	}
	return o.described[set]
}

func (o dataOrders) inputs(t Task) (orders []wire.Data) {
	for _, name := range slices.Sorted(maps.Keys(t.Inputs)) {
		data := o.whole(o.Inputs[t.Inputs[name]])
		data.Name = name
		orders = append(orders, data)
	}
	return orders
}

func (o dataOrders) of(m member) []wire.Data {
	if m.Each == "" {
		return o.inputs(m.Task)
	}
	return append(o.inputs(m.Task), o.Each[m.Each].Item(m.item))
}

// digests stand for a stage's data in its job's fingerprint.
func (o dataOrders) digests(t Task) (digests []string) {
	for _, data := range o.inputs(t) {
		digests = append(digests, data.Name+"="+data.Digest)
	}
	if t.Each != "" {
		digests = append(digests, o.whole(o.Each[t.Each]).Digest)
	}
	return digests
}

// fitDisks refuses a stated disk that is too small for a task's data. If a job
// has much data, its other tasks all ask for one size, so that they can share instances.
func (d definition) fitDisks(spec *core.Spec) error {
	var total, most int64
	for _, set := range d.Data.all() {
		for _, f := range set.Files {
			total += f.Size
		}
	}
	var unstated []*core.TaskSpec
	for i := max(spec.Bag-1, 0); i < spec.Len() && total > 0; i++ {
		t := spec.Task(i)
		need := dataSize(t.Orders.Data, max(min(spec.Share, spec.Len()), 1))
		switch disk := t.Resources.Disk; {
		case disk == 0:
			unstated, most, t.Orders.SpareData = append(unstated, t), max(most, need), spareData
		case disk < need:
			return badField("resources.disk", "%s is too small for the %s of data of task %s",
				humanize.IBytes(uint64(disk)), humanize.IBytes(uint64(need)), spec.TaskName(i))
		default:
			t.Orders.SpareData = (disk - need) / 2
		}
	}
	for _, t := range unstated {
		if total > gib {
			t.Resources.Disk = (most+gib-1)/gib*gib + 2*spareData
		}
	}
	return nil
}

// dataSize is what so many like tasks take together: they share their inputs, and each has an item.
func dataSize(orders []wire.Data, tasks int) (size int64) {
	for _, data := range orders {
		if data.Name == "" {
			size += data.Size * int64(tasks)
		} else {
			size += data.Size
		}
	}
	return size
}

func (c *checker) source(field, source string) {
	c.require(strings.TrimSpace(source) != "", field, "needs a path or a URL")
	if link.IsURL(source) {
		c.parsed(field, checkURL(source))
	}
}

func (c *checker) data(prefix string, inputs map[string]string, each string) {
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		c.name(prefix+"inputs."+name, name)
		c.source(prefix+"inputs."+name, inputs[name])
	}
	if each != "" {
		c.source(prefix+"each", each)
		c.require(doublestar.ValidatePathPattern(each), prefix+"each", "%q is not a pattern such as videos/*.mp4", each)
	}
}

func (j Job) checkPreparation(c *checker) {
	for i, pattern := range j.Exclude {
		c.parsed(fmt.Sprintf("exclude.%d", i), new(artifact.Exclusions).Add(pattern))
	}
	c.data("", j.Inputs, j.Each)
	for i, t := range j.Graph {
		field := fmt.Sprintf("tasks.%d.", i)
		c.data(field, t.Inputs, t.Each)
		for _, need := range t.Needs {
			c.require(t.Inputs[need] == "" && j.Inputs[need] == "", field+"needs", "inputs/%s would be both an input and a task's outputs", need)
		}
	}
	c.require(len(j.Setup) == 0 || isCommand(j.Setup), "setup", "names no program")
}
