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
	Job   Job    `json:"job"`
	Added []Task `json:"added,omitempty"`
}

var definitions = record.Table[definition]{Kind: "definition"}

// bag is the number of like tasks, which come first.
func (d definition) bag() int {
	if len(d.Job.Graph) > 0 {
		return 0
	}
	return max(d.Job.Tasks, 1)
}

func (d definition) len() int { return d.bag() + len(d.Job.Graph) + len(d.Added) }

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
	if len(d.Added) == 0 || len(job.Graph) != d.len() || !reflect.DeepEqual(job.Graph[first:], d.Added) {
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

// fingerprint covers what decides a job's outputs: its tasks, and the digest
// of its files. Estimates, resources and limits may change between runs. It is
// stored, so it must stay the same for the same job in every release.
func (j Job) fingerprint(files []byte) (string, error) {
	type identity struct {
		Name, Image    string
		Needs, Command []string          `json:",omitempty"`
		Env            map[string]string `json:",omitempty"`
	}
	hash := sha256.New()
	fmt.Fprintln(hash, definition{Job: j}.len())
	for _, t := range j.distinctTasks() {
		if err := json.NewEncoder(hash).Encode(identity{t.Name, t.Image, t.Needs, t.Command, t.Env}); err != nil {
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
		Parallel: j.Limits.parallel(), Failures: j.Limits.failures(), TimeLimit: j.Limits.Time, SpendLimit: j.Limits.Spend,
	}
	if spec.Bag > 0 {
		spec.Like = j.taskSpec(j.distinctTasks()[0])
		spec.Like.Name = ""
	}
	j.Graph = slices.Concat(j.Graph, d.Added)
	if len(j.Graph) > 0 {
		for _, t := range j.tasks() {
			spec.Graph = append(spec.Graph, j.taskSpec(t))
		}
	}
	if spec.DeadlinePolicy == nil {
		spec.DeadlinePolicy = spot.KeepSlack{}
	}
	if j.Deadline > 0 {
		spec.Replication = nil
	} else if spec.Replication == nil && j.Replication != (Replication{}) {
		spec.Replication = replicationPolicies[j.Replication.policy()](spec.MaxCopies, spec.Failures)
	}
	var policyErr error
	if spec.CheckpointPolicy == nil {
		spec.CheckpointPolicy, policyErr = spot.ParseCheckpointPolicy(j.Checkpoint.Policy)
	}
	spec.Bidding.Bid, err = spot.ParseBid(j.Bid)
	return spec, cmp.Or(err, policyErr)
}

func (j Job) taskSpec(t Task) core.TaskSpec {
	k := j.Checkpoint
	orders := wire.Attempt{
		Command: t.Command, Image: t.Image, Env: t.Env, Secrets: j.Secrets, NeedsGPU: t.Resources.GPUs > 0,
		TimeLimit: j.Limits.TaskTime, RetryOn: j.RetryOn,
		Checkpoint: wire.Checkpoint{Mode: string(t.CheckpointMode), Allowed: k.Cost, Paths: k.Paths},
	}
	if j.Registry.holds(t.Image) {
		orders.Login = wire.Login{Username: j.Registry.Username, Password: j.Registry.Password}
	}
	switch t.CheckpointMode {
	case ModeRequest, ModeSignal:
		orders.Checkpoint.Signal = k.signal()
	case ModeCommand:
		orders.Checkpoint.Save, orders.Checkpoint.Restore = k.Save, k.Restore
	}
	return core.TaskSpec{Name: t.Name, Needs: t.Needs, Work: t.Work, Resources: t.Resources, Orders: orders}
}
