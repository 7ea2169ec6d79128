package eco

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// fleet gives a Pool and a Global the methods by which an orchestrator reports changes to its
// hosts. Those of a Global reach every Pool in its tree, and no other kind of Sector.
type fleet struct {
	owner interface{ lock() (*books, func()) }
}

// A HostStatus is what the books say of a host.
type HostStatus struct {
	Name     string `json:"name"`
	On       bool   `json:"on"`
	Cordoned bool   `json:"cordoned"`
	// VMs are IDs, in sorted order.
	VMs []string `json:"vms,omitempty"`
}

// Hosts returns the books, to compare with the real machines.
func (f *fleet) Hosts() []HostStatus {
	b, unlock := f.owner.lock()
	defer unlock()
	var all []HostStatus
	for _, p := range b.pools {
		for _, h := range p.hosts {
			status := HostStatus{Name: h.name, On: h.on, Cordoned: h.cordoned}
			for _, g := range h.guests {
				status.VMs = append(status.VMs, g.ID)
			}
			slices.Sort(status.VMs)
			all = append(all, status)
		}
	}
	return all
}

// AddHosts takes in hosts that are empty and off, all of them or none. In a Global,
// each joins the Pool of its Sector; a new Sector gets a Pool with the options of the first.
func (f *fleet) AddHosts(hosts ...Host) error {
	if len(hosts) == 0 {
		return nil
	}
	if err := checkHosts(hosts); err != nil {
		return err
	}
	b, unlock := f.owner.lock()
	defer unlock()
	if len(b.pools) == 0 {
		return fmt.Errorf("%w: no sector is a Pool", ErrInvalid)
	}
	for _, h := range hosts {
		if b.host(h.Name) != nil {
			return errSameName(h.Name)
		}
	}
	for _, h := range hosts {
		b.poolFor(h.Sector).add(h)
	}
	return nil
}

// AdoptHosts books hosts as already on, as Adopt does those of its VMs. Maintain
// powers off any that stay empty for the idle timeout.
func (f *fleet) AdoptHosts(now time.Time, names ...string) error {
	return f.changeHosts(names, func(h *host) { h.foundOn(now) })
}

// Cordon keeps new and migrating VMs off hosts, and leaves their power to the
// operator: an empty one is not powered off. The VMs on them stay; see Drain.
func (f *fleet) Cordon(names ...string) error {
	return f.changeHosts(names, func(h *host) { h.cordoned = true })
}

// Uncordon returns hosts to service.
func (f *fleet) Uncordon(names ...string) error {
	return f.changeHosts(names, func(h *host) { h.cordoned = false })
}

// changeHosts changes all of the named hosts, or none if one is unknown.
func (f *fleet) changeHosts(names []string, alter func(*host)) error {
	b, unlock := f.owner.lock()
	defer unlock()
	hosts := make([]*host, len(names))
	for i, name := range names {
		hosts[i] = b.host(name)
		if hosts[i] == nil {
			return errNoHost(name)
		}
	}
	for _, h := range hosts {
		h.change(func() { alter(h) })
	}
	return nil
}

// Drain cordons a host and migrates its VMs, outside any budget. A VM that no other
// host has whole room for stays, and adds a *RejectedError to the error. The actions
// are to be carried out even then, and Drain may be called again.
func (f *fleet) Drain(now time.Time, name string) ([]Action, error) {
	b, unlock := f.owner.lock()
	defer unlock()
	h := b.host(name)
	if h == nil {
		return nil, errNoHost(name)
	}
	h.change(func() { h.cordoned = true })
	pools := b.reachable(h.group.pool)
	var actions []Action
	var stuck []error
	for _, g := range h.largestFirst() {
		if to := destination(pools, g, true); to != nil {
			actions = b.migrate(actions, now, g, to)
			continue
		}
		whole, reason := VM{Needs: g.Needs, Constraints: g.Constraints}, TooLarge
		for _, p := range pools {
			reason = mergeReasons(reason, p.whyNot(&whole))
		}
		stuck = append(stuck, &RejectedError{g.ID, reason})
	}
	return actions, errors.Join(stuck...)
}

// RemoveHost forgets a host, whether drained or dead. It returns the VMs that
// were still on it, which are no longer placed.
func (f *fleet) RemoveHost(name string) ([]VM, error) {
	b, unlock := f.owner.lock()
	defer unlock()
	h := b.host(name)
	if h == nil {
		return nil, errNoHost(name)
	}
	lost := b.dropAll(h)
	h.group.pool.remove(h)
	return lost, nil
}
