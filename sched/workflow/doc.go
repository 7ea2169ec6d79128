// Package workflow schedules a graph of tasks on processors that differ in
// speed and may fail. It only decides; package spot/runner executes workflows.
//
// [New] builds a [Graph] from tasks, and [Read] from WfFormat or Pegasus DAX.
// A [ReplicationPolicy] says how many copies of each task to run, and a
// [Scheduler] places them on a [Platform]. The defaults are
// [ReplicateLast], or [ResubmissionImpact] under a deadline, and [Refined].
//
// [Simulate] runs a plan under [Failures], which shows what each policy costs
// and gives a deadline that will hold with a chosen probability. A [Monitor]
// notices a run that falls behind such a deadline, and plans the rest again.
package workflow
