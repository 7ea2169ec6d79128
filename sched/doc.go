// Package sched has no code. Its packages each answer one question of scheduling:
//
//   - workflow: where and when does each task of a graph run, in how many
//     copies, and by what deadline will it finish?
//   - workflow/spark: in what order should the stages of a Spark application run?
//   - health: which machines are about to fail?
//   - overcommit: how many tasks should share one machine?
//   - eco: which host should take a virtual machine, to use the least energy?
//
// They decide and do not execute. Package spot/runner runs jobs by the answers
// of workflow and overcommit, and a risk from health can steer both that
// runner and a workflow's placement.
package sched
