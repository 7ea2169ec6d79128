package replay

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

type machine struct {
	eco.Host
	states int
	used   eco.Resources
	state  int
	on     bool
	ready  time.Duration
	groups antiAffinity
}

type tenant struct {
	vm      eco.VM
	machine *machine
	// holds is the VM's needs with the CPU that it is granted.
	holds eco.Resources
}

// rates are the sums over the fleet that the ledger integrates over time.
type rates struct {
	watts, hosts, cpus, memory, usedCPUs, usedMemory float64
	vms, income, utility                             float64
}

// A ledger follows the machines from a placer's answers alone.
type ledger struct {
	opts     Options
	machines map[string]*machine
	tenants  map[string]*tenant
	now, end time.Duration
	rates    rates
	hours    rates
	// refusedHours is what rejected VMs would have run within the replay.
	refusedHours float64
	meter        meter
	result       Result
}

func newLedger(hosts []eco.Host, start, end time.Duration, opts Options) *ledger {
	l := &ledger{
		opts: opts, machines: map[string]*machine{}, tenants: map[string]*tenant{}, now: start, end: end, meter: meter{start: start, span: end - start},
		result: Result{Placed: map[eco.Method]int{}, Reasons: map[eco.Reason]int{}, LeastShare: map[string]float64{}},
	}
	states := map[*eco.Class]int{}
	for _, h := range hosts {
		if states[h.Class] == 0 {
			states[h.Class] = len(h.Class.States())
		}
		l.machines[h.Name] = &machine{Host: h, states: states[h.Class]}
		l.count(l.machines[h.Name], 1)
	}
	return l
}

func (l *ledger) advance(to time.Duration) {
	if to == l.now {
		return
	}
	l.meter.draw(l.now, to, l.rates.watts)
	l.result.PeakKW = max(l.result.PeakKW, l.rates.watts/1000)
	hours, r, sum := (to - l.now).Hours(), &l.rates, &l.hours
	sum.hosts += r.hosts * hours
	sum.cpus += r.cpus * hours
	sum.memory += r.memory * hours
	sum.usedCPUs += r.usedCPUs * hours
	sum.usedMemory += r.usedMemory * hours
	sum.vms += r.vms * hours
	sum.income += r.income * hours
	sum.utility += r.utility * hours
	l.now = to
}

// count adds a machine to the rates, or with sign -1 takes it out.
func (l *ledger) count(m *machine, sign float64) {
	if !m.on {
		l.rates.watts += sign * l.opts.OffWatts
		return
	}
	l.rates.watts += sign * m.Class.Watts(m.state, m.used.MilliCPU)
	l.rates.hosts += sign
	l.rates.cpus += sign * float64(m.Class.Capacity().MilliCPU) / 1000
	l.rates.memory += sign * float64(m.Class.Capacity().Memory)
	l.rates.usedCPUs += sign * float64(m.used.MilliCPU) / 1000
	l.rates.usedMemory += sign * float64(m.used.Memory)
}

// change alters a machine and checks that it can still carry its load.
func (l *ledger) change(m *machine, alter func()) error {
	l.count(m, -1)
	alter()
	l.count(m, 1)
	if !m.on && m.used != (eco.Resources{}) {
		return fmt.Errorf("host %q is off and has VMs", m.Name)
	}
	if !m.Class.Capacity().Covers(m.used) || m.used.MilliCPU > m.Class.MilliCPU(m.state) {
		return fmt.Errorf("host %q is over its capacity", m.Name)
	}
	return nil
}

func (l *ledger) bill(t *tenant, sign float64) {
	l.rates.vms += sign
	l.rates.income += sign * t.vm.Customer.Price(t.vm.Needs.MilliCPU, t.holds.MilliCPU)
	l.rates.utility += sign * t.vm.Customer.Utility(t.vm.Needs.MilliCPU, t.holds.MilliCPU)
}

func (l *ledger) moveIn(vm eco.VM, m *machine, milliCPU int64) error {
	if milliCPU < vm.Customer.Floor(vm.Needs.MilliCPU) || milliCPU > vm.Needs.MilliCPU {
		return fmt.Errorf("VM %q is granted %d of %d milli-CPU, which its customer does not accept", vm.ID, milliCPU, vm.Needs.MilliCPU)
	}
	if !m.groups.admits(m.Name, vm) {
		return fmt.Errorf("VM %q is on host %q against its constraints", vm.ID, m.Name)
	}
	m.groups.add(vm)
	if name := vm.Customer.Name(); name != "" {
		share := float64(milliCPU) / float64(vm.Needs.MilliCPU)
		if least, seen := l.result.LeastShare[name]; !seen || share < least {
			l.result.LeastShare[name] = share
		}
	}
	t := &tenant{vm, m, vm.Needs}
	t.holds.MilliCPU, l.tenants[vm.ID] = milliCPU, t
	l.bill(t, 1)
	return l.change(m, func() { m.used = m.used.Add(t.holds) })
}

func (l *ledger) moveOut(t *tenant) {
	delete(l.tenants, t.vm.ID)
	l.bill(t, -1)
	t.machine.groups.remove(t.vm)
	_ = l.change(t.machine, func() { t.machine.used = t.machine.used.Sub(t.holds) }) // less load cannot overbook
}

// place books a placement and returns when the VM leaves.
func (l *ledger) place(request Request, placement eco.Placement) (time.Duration, error) {
	m := l.machines[placement.Host]
	if m == nil {
		return 0, fmt.Errorf("no host is called %q", placement.Host)
	}
	if l.tenants[request.VM.ID] != nil {
		return 0, eco.ErrPlaced
	}
	if err := l.apply(placement.Actions); err != nil {
		return 0, err
	}
	l.result.Placed[placement.Method]++
	if m.ready > l.now {
		l.result.Waited++
	}
	leaves := max(l.now, m.ready) + request.Lifetime
	l.result.MakespanSeconds = max(l.result.MakespanSeconds, (leaves - l.meter.start).Seconds())
	return leaves, l.moveIn(request.VM, m, placement.MilliCPU)
}

func (l *ledger) reject(request Request, reason eco.Reason) {
	l.result.Rejected++
	l.result.Reasons[reason]++
	l.refusedHours += min(request.Lifetime, l.end-l.now).Hours()
}

func (l *ledger) release(id string, actions []eco.Action) error {
	l.moveOut(l.tenants[id])
	return l.apply(actions)
}

func (l *ledger) apply(actions []eco.Action) error {
	for _, action := range actions {
		if err := l.applyOne(action); err != nil {
			return fmt.Errorf("%s on %q: %w", action.Kind, action.Host, err)
		}
	}
	return nil
}

func (l *ledger) applyOne(action eco.Action) error {
	m, t := l.machines[action.Host], l.tenants[action.VM]
	switch kind := action.Kind; {
	case m == nil:
	case kind == eco.PowerOn && !m.on:
		l.result.Boots++
		l.meter.spend(l.now, l.opts.BootWh)
		return l.change(m, func() { m.on, m.state, m.ready = true, 0, l.now+l.opts.BootTime })
	case kind == eco.PowerOff && m.on:
		return l.change(m, func() { m.on = false })
	case kind == eco.SetFrequency && action.State >= 0 && action.State < m.states:
		return l.change(m, func() { m.state = action.State })
	case kind == eco.Resize && t != nil && t.machine == m:
		l.moveOut(t)
		return l.moveIn(t.vm, m, action.MilliCPU)
	case kind == eco.Migrate && t != nil && t.machine.Name == action.From:
		l.result.Migrations++
		l.meter.spend(l.now, l.opts.MigrationWhPerGiB*float64(t.holds.Memory)/eco.GiB)
		l.moveOut(t)
		return l.moveIn(t.vm, m, t.holds.MilliCPU)
	}
	return fmt.Errorf("%w: no such host, VM or state, or nothing to do", eco.ErrInvalid)
}

func (l *ledger) finish() Result {
	r, hours := l.result, l.hours
	r.KWh, r.PowerKW = l.meter.read()
	r.WhPerCPUHour = ratio(1000*r.KWh, hours.usedCPUs)
	r.VMHours, r.CPUHours, r.HostHours, r.IdleCPUHours = hours.vms, hours.usedCPUs, hours.hosts, hours.cpus-hours.usedCPUs
	r.CPUUsePct, r.MemoryUsePct = 100*ratio(hours.usedCPUs, hours.cpus), 100*ratio(hours.usedMemory, hours.memory)
	r.Income, r.Cost = hours.income, r.KWh*l.opts.KWhPrice+hours.hosts*l.opts.HostHourPrice
	r.Revenue = r.Income - r.Cost
	r.SatisfactionPct = 100 * ratio(hours.utility, hours.vms+l.refusedHours)
	return r
}
