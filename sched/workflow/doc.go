// Package workflow schedules a graph of tasks on processors of different speeds
// that may fail. It only decides: spot/runner executes workflows.
package workflow
