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
//
// # The rate
//
// A VM takes the host with the lowest rate: the watts per vCPU that it is expected to cost over its
// life. The rate starts from the class's draw at its most efficient load, or at a lower one if the
// fleet's VMs would use up its memory first. It is then
//
//   - moved towards the slope of the power curve at the host's load, so that steep stretches and
//     costly frequencies are used last;
//   - raised for a host that is off, or whose VMs are so few and young that it would soon empty;
//   - raised for a host much larger than the fleet's whole load.
//
// As spare CPU on comparable classes gets scarce, a tight fit counts instead of the slope, which
// keeps room for large VMs. Each class offers up to 16 of its longest-running hosts, and one that
// is off; rate.go has the formula.
//
// # Migration
//
// A move's saving is the watts saved times the hours, of the next 12, that the VM is expected to
// stay. That expectation comes from Kaplan-Meier curves of the VMs of similar size seen so far,
// given the VM's age. A move must save 700 Wh divided by the square root of the budget left, after
// its own cost.
//
// # Sectors
//
// Each sector reports a [Summary] of its free capacity per level. The scheduler above asks for
// quotes from the sectors whose summaries could win, and the winner checks and books the host under
// its own lock. Mixed sectors all get asked, so a placement's time grows with their number.
//
// # Cutting CPU
//
// In each host class, the host that needs the smallest cut is tried. Cuts fall, on the newcomer and
// its neighbours alike, where they lose the least income per vCPU. The VM is refused as
// unprofitable if hourly income would fall. When a neighbour leaves, cut VMs get their CPU back
// before any newcomer does.
package eco
