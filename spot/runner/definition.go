package runner

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// A definition is a job as the state stores it, in the job's scope. Its JSON
// has the names of Job's fields, which never change.
type definition struct {
	Job   Job      `json:"job"`
	Added []Task   `json:"added,omitempty"`
	Data  datasets `json:"data,omitzero"`
	// Inventory is nil if the job was submitted before inventories were kept.
	Inventory *inventory `json:"inventory,omitempty"`
}

var definitions = record.Table[definition]{Kind: "definition"}

// bag is the number of like tasks, which come first.
func (d definition) bag() int {
	if len(d.Job.Graph) > 0 || d.Job.sweeps() {
		return 0
	}
	return max(d.Job.Tasks, 1)
}

// stages counts the tasks as they are written, with a sweep as one.
func (d definition) stages() int { return cmp.Or(len(d.Job.Graph), d.Job.Tasks, 1) + len(d.Added) }

// named lists the tasks that follow the bag.
func (d definition) named() ([]member, error) {
	j := d.Job
	j.Graph = slices.Concat(j.Graph, d.Added)
	if len(j.Graph) == 0 && !j.sweeps() {
		return nil, nil
	}
	return j.members(d.Data.Each)
}

// members lists all the tasks.
func (d definition) members() ([]member, error) { return d.whole().members(d.Data.Each) }

func (d definition) names() ([]string, error) {
	named, err := d.named()
	names := make([]string, 0, d.bag()+len(named))
	for i := range d.bag() {
		names = append(names, strconv.Itoa(i))
	}
	for _, m := range named {
		names = append(names, m.Name)
	}
	return names, err
}

func (d definition) len() (int, error) {
	named, err := d.named()
	return d.bag() + len(named), err
}

// whole is the job with its added tasks.
func (d definition) whole() Job {
	job := d.Job
	if len(d.Added) == 0 {
		return job
	}
	bag := make([]Task, d.bag())
	for i := range bag {
		bag[i].Name = strconv.Itoa(i)
	}
	job.Tasks, job.Graph = 0, slices.Concat(bag, job.Graph, d.Added)
	return job
}

// without returns the job less its last tasks if those are the ones that were added to d, and otherwise as it is.
func (d definition) without(job Job) Job {
	first := len(job.Graph) - len(d.Added)
	if len(d.Added) == 0 || len(job.Graph) != d.stages() || !reflect.DeepEqual(job.Graph[first:], d.Added) {
		return job
	}
	if d.bag() == 0 {
		job.Graph = job.Graph[:first]
	} else if reflect.DeepEqual(job.Graph, d.whole().Graph) {
		job.Tasks, job.Graph = d.Job.Tasks, nil
	}
	return job
}

// distinctTasks is tasks, with the first of a bag standing for all.
func (j Job) distinctTasks() []Task {
	j.Tasks = 0
	return j.tasks()
}

// fingerprint covers what decides a job's outputs: its tasks, their data, and the digest
// of its files. Estimates, resources and limits may change between runs. It is
// stored, so it must stay the same for the same job in every release.
func (j Job) fingerprint(files []byte, data datasets) (string, error) {
	type identity struct {
		Name, Image    string
		Needs, Command []string            `json:",omitempty"`
		Env            map[string]string   `json:",omitempty"`
		Setup, Data    []string            `json:",omitempty"`
		Matrix         map[string][]string `json:",omitempty"`
		Nodes          string              `json:",omitempty"`
	}
	hash, orders := sha256.New(), data.orders()
	fmt.Fprintln(hash, definition{Job: j}.stages())
	for _, t := range j.distinctTasks() {
		id := identity{t.Name, t.Image, t.Needs, t.Command, t.Env, j.Setup, orders.digests(t), t.Matrix, j.layout(t)}
		if err := json.NewEncoder(hash).Encode(id); err != nil {
			return "", err
		}
	}
	hash.Write(files)
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// compile applies the defaults, and chooses the policies.
func (r *Runner) compile(d definition) (spec core.Spec, err error) {
	j := d.Job
	spec = core.Spec{
		Bag: d.bag(), Deadline: j.Deadline, DeadlinePolicy: r.opts.DeadlinePolicy, OnDemand: j.OnDemand, Share: j.Share,
		Bidding:        market.Bidding{Everywhere: j.Bid != ""},
		CheckpointCost: j.Checkpoint.Cost, Restart: j.Checkpoint.Restart, MaxInterval: j.Checkpoint.MaxInterval, CheckpointPolicy: r.opts.CheckpointPolicy,
		Replication: r.opts.ReplicationPolicy, MaxCopies: j.Replication.maxCopies(), SoftDeadline: j.Replication.SoftDeadline,
		Parallel: j.parallel(), Failures: j.Limits.failures(), TimeLimit: j.Limits.Time, SpendLimit: j.Limits.Spend,
	}
	data := d.Data.orders()
	if spec.Bag > 0 {
		spec.Like = j.taskSpec(member{Task: j.distinctTasks()[0]}, data)
		spec.Like.Name = ""
	}
	named, err := d.named()
	if err != nil {
		return spec, err
	}
	spec.Graph = make([]core.TaskSpec, len(named))
	for i, m := range named {
		spec.Graph[i] = j.taskSpec(m, data)
	}
	if err := d.fitDisks(&spec); err != nil {
		return spec, err
	}
	if spec.DeadlinePolicy == nil {
		spec.DeadlinePolicy = spot.KeepSlack{}
	}
	if spec.Replication == nil && j.Replication != (Replication{}) {
		spec.Replication = replicationPolicies[j.Replication.policy()](spec.MaxCopies, spec.Failures)
	}
	var policyErr error
	if spec.CheckpointPolicy == nil {
		spec.CheckpointPolicy, policyErr = spot.ParseCheckpointPolicy(j.Checkpoint.Policy)
	}
	spec.Bidding.Bid, err = spot.ParseBid(j.Bid)
	return spec, cmp.Or(err, policyErr)
}

func (j Job) taskSpec(t member, data dataOrders) core.TaskSpec {
	k := j.Checkpoint
	orders := wire.Attempt{
		Command: t.Command, Image: t.Image, Env: t.Env, Secrets: j.Secrets, NeedsGPU: t.Resources.GPUs > 0,
		TimeLimit: j.Limits.TaskTime, RetryOn: j.RetryOn, Data: data.of(t),
		Checkpoint: wire.Checkpoint{Mode: string(t.CheckpointMode), Allowed: k.Cost, Paths: k.Paths},
	}
	if j.Registry.holds(t.Image) {
		orders.Login = wire.Login{Username: j.Registry.Username, Password: j.Registry.Password}
	}
	if len(j.Setup) > 0 {
		orders.Setup = &wire.Setup{Command: j.Setup, Env: j.Env}
	}
	switch t.CheckpointMode {
	case ModeRequest, ModeSignal:
		orders.Checkpoint.Signal = k.signal()
	case ModeCommand:
		orders.Checkpoint.Save, orders.Checkpoint.Restore = k.Save, k.Restore
	}
	spec := core.TaskSpec{Name: t.Name, Needs: t.Needs, NeedDirs: t.needDirs, Work: t.Work, Resources: t.Resources, Orders: orders}
	if t.Nodes > 1 {
		spec.Nodes, spec.SavesAll = t.Nodes, k.From == fromAll
	} else if t.Nodes == 1 {
		spec.Orders.Env = merged(t.Env, wire.SoleNode())
	}
	return spec
}
