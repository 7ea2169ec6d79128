package replay

import (
	"slices"

	"github.com/tenure/tenure/sched/eco"
)

// antiAffinity lists the groups of one host's VMs. It shares no code with package eco, which it checks.
type antiAffinity []string

func (a antiAffinity) admits(host string, vm eco.VM) bool {
	c := vm.Constraints
	return c == nil || !slices.Contains(c.AvoidHosts, host) &&
		!slices.ContainsFunc(a, func(group string) bool { return slices.Contains(c.AntiAffinity, group) })
}

func (a *antiAffinity) add(vm eco.VM) {
	if vm.Constraints != nil {
		*a = append(*a, vm.Constraints.AntiAffinity...)
	}
}

func (a *antiAffinity) remove(vm eco.VM) {
	if vm.Constraints != nil {
		*a = slices.DeleteFunc(*a, func(group string) bool { return slices.Contains(vm.Constraints.AntiAffinity, group) })
	}
}
