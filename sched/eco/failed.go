package eco

import (
	"fmt"
	"slices"
	"time"
)

const (
	// migrationBackoff is how long Maintain leaves a VM alone after its migration failed.
	migrationBackoff = time.Hour
	// unknownShare is the granted CPU of a guest whose resizing did not happen.
	unknownShare = -1
)

// Failed corrects the books after an action failed. Stop at that action, and pass it with
// all that follow it in its list, which were not carried out. Do so before asking for another
// decision, which could give away room that a VM has not left.
//
//   - power-on: the host is off and, if it was the action that failed, cordoned.
//   - migrate: the VM is where it was. If its move failed, Maintain leaves it there for an hour.
//   - power-off, set-frequency and resize: the next Maintain asks again, if there is still need.
//
// It returns the VMs that were to start on a host that is off. They are no longer placed.
// Actions about hosts or VMs that have since gone are passed over.
func (f *fleet) Failed(now time.Time, actions ...Action) ([]VM, error) {
	for _, action := range actions {
		if !slices.Contains([]ActionKind{PowerOn, PowerOff, SetFrequency, Resize, Migrate}, action.Kind) {
			return nil, fmt.Errorf("%w: %q is no kind of action", ErrInvalid, action.Kind)
		}
	}
	b, unlock := f.owner.lock()
	defer unlock()
	var lost []VM
	for i, action := range slices.Backward(actions) {
		if h := b.host(action.Host); h != nil {
			lost = append(lost, b.undo(now, h, action, i == 0)...)
		}
	}
	return lost, nil
}

// undo takes back an action, which either failed or was not tried.
func (b *books) undo(now time.Time, h *host, action Action, failed bool) (lost []VM) {
	g := h.group.pool.guests[action.VM]
	onHost := g != nil && g.host == h
	switch {
	case action.Kind == PowerOn:
		lost = b.dropAll(h)
		h.change(func() { h.on, h.cordoned = false, h.cordoned || failed })
	case action.Kind == PowerOff:
		h.change(func() { h.foundOn(now.Add(-h.group.pool.opts.IdleTimeout)) })
	case action.Kind == SetFrequency:
		h.state, h.stale = unknownState, true
	case action.Kind == Resize && onHost:
		g.granted, h.cut, h.stale = unknownShare, true, true
	case action.Kind == Migrate && onHost:
		from := b.host(action.From)
		if from == nil {
			return []VM{b.drop(g)}
		}
		if failed {
			g.heldUntil = now.Add(migrationBackoff)
		}
		h.change(func() { h.evict(g) })
		b.handOver(g, h.group.pool, from.group.pool)
		from.change(func() {
			from.foundOn(now)
			from.admit(g)
		})
		h.stale, from.stale, from.cut = true, true, from.cut || g.granted == unknownShare
	}
	return lost
}
