// Package eco places virtual machines on hosts for close to the least energy,
// after the EcoScheduler method.
//
// A [Pool] puts each VM on the host where it is expected to cost the least
// energy over its life, runs every host at its cheapest sufficient frequency,
// powers empty hosts off and, given a budget, migrates VMs. When nothing has room
// it can cut the CPU of VMs whose [Customer] accepts that. A [Global] scheduler
// spreads the work over sectors, and [Auction] chooses among competing providers.
//
// Hosts can be added, cordoned, drained and removed while VMs run, and
// [Pool.Failed] corrects the books when an action did not happen.
//
// The package only decides: it reads no clock and does no I/O. Each decision
// comes with the [Action] list that an [Actuator] carries out. Below it,
// inventory reads fleets from files, replay measures a [Placer] on a trace,
// cpufreq sets Linux CPU frequencies and extender advises kube-scheduler.
package eco
