// Package tenure is a library for running work on cheap, unreliable compute and
// finishing it anyway. This package is only its map.
//
// To run things:
//
//   - [github.com/tenure/tenure/spot/runner] runs a bag or a graph of tasks through revocations.
//   - [github.com/tenure/tenure/spot/checkpoint] helps a Go task to save its state.
//   - [github.com/tenure/tenure/planner/heal] keeps an application of many components up.
//   - [github.com/tenure/tenure/drivers] is the Provider interface. Beneath it are local,
//     aws, gcp, azure and kube, and drivertest for a Provider of your own.
//
// To decide, with no I/O and no clock, so that simulation and production share the code:
//
//   - [github.com/tenure/tenure/spot] forecasts lifetimes, and chooses checkpoints, pools and
//     when to go on demand. Beneath it, trace reads market history and backtest replays it.
//   - [github.com/tenure/tenure/protocol] models how components are managed, and reads TOSCA and Compose.
//   - [github.com/tenure/tenure/planner] finds the cheapest way from one state of an application to another.
//   - [github.com/tenure/tenure/sched] lists the schedulers: of workflows, by node health,
//     of tasks that share an instance, and of VMs for least energy.
//   - [github.com/tenure/tenure/survival] and [github.com/tenure/tenure/cbr] are
//     Kaplan-Meier estimation and case-based reasoning, on the standard library alone.
//
// Throughout, a context comes first, and options come last in a struct whose
// zero value works. A nil Logger discards, a Seed makes randomness repeatable,
// and errors are for [errors.Is].
package tenure
