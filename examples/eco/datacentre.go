package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

// A dataCentre stands where hypervisors and power controllers would.
type dataCentre struct {
	out     io.Writer
	on      map[string]bool
	running map[string]instance
	// failNext is a kind of action of which the next one fails.
	failNext eco.ActionKind
}

type instance struct {
	vm    eco.VM
	host  string
	since time.Time
}

func (d *dataCentre) logf(format string, args ...any) {
	fmt.Fprintf(d.out, "    "+format+"\n", args...)
}

// Apply implements eco.Actuator.
func (d *dataCentre) Apply(_ context.Context, a eco.Action) error {
	if a.Kind == d.failNext {
		d.failNext = ""
		return errors.New("timed out")
	}
	switch a.Kind {
	case eco.PowerOn, eco.PowerOff:
		d.on[a.Host] = a.Kind == eco.PowerOn
		d.logf("%s %s", a.Kind, a.Host)
	case eco.SetFrequency:
		d.logf("%s runs at %d MHz", a.Host, a.MHz)
	case eco.Resize:
		d.logf("%s gets %.1f vCPU", a.VM, float64(a.MilliCPU)/1000)
	case eco.Migrate:
		moved := d.running[a.VM]
		moved.host = a.Host
		d.running[a.VM] = moved
		d.logf("%s moves from %s to %s", a.VM, a.From, a.Host)
	}
	return nil
}

func (d *dataCentre) start(now time.Time, vm eco.VM, offer eco.Offer) {
	d.running[vm.ID] = instance{vm, offer.Host, now}
	d.logf("%s starts on %s with %.1f vCPU (%s)", vm.ID, offer.Host, float64(offer.MilliCPU)/1000, offer.Method)
}

func (d *dataCentre) stop(id string) {
	delete(d.running, id)
	d.logf("%s stops", id)
}

func (d *dataCentre) destroy(host string) {
	delete(d.on, host)
	maps.DeleteFunc(d.running, func(_ string, i instance) bool { return i.host == host })
}
