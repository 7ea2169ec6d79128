package eco

import (
	"cmp"
	"fmt"
	"time"
)

// A Placer decides where VMs run. Those of this package are safe for concurrent use.
type Placer interface {
	// Place books a host for vm. If none can take it the error is a *RejectedError.
	Place(now time.Time, vm VM) (Placement, error)
	// Release frees what the VM with this ID held.
	Release(now time.Time, id string) ([]Action, error)
}

// A Maintainer is a Placer with work to do between placements.
type Maintainer interface {
	// Maintain migrates at most the given number of VMs, and powers off hosts
	// that have been idle for long enough. Call it every few minutes with all
	// that is left of the budget: the less that is, the more a move must save.
	Maintain(now time.Time, migrations int) []Action
}

// A Host is one physical machine. It starts powered off.
type Host struct {
	Name  string
	Class *Class
	// Sector is a path such as "hall-1/rack-7", for NewSectors.
	Sector string
}

// A VM is a request for resources, which it is taken to keep busy.
type VM struct {
	ID    string
	Needs Resources
	// Customer sets the price and how far the CPU may be cut. Nil pays nothing and is never cut.
	Customer *Customer
	// Constraints may be nil.
	Constraints *Constraints
}

func (vm VM) check() error {
	if !vm.Needs.valid() {
		return fmt.Errorf("%w: VM %q must need some CPU, and nothing negative or absurd", ErrInvalid, vm.ID)
	}
	return nil
}

// A Method says how room is found for a VM.
type Method string

const (
	// Direct uses a running host as it is.
	Direct Method = "direct"
	// Raised uses a running host at a higher frequency.
	Raised Method = "raised"
	// Woken powers a host on.
	Woken Method = "woken"
	// Reduced cuts the CPU of the VM, of its neighbours, or of both.
	Reduced Method = "reduced"
)

// An Offer is one way to place a VM.
type Offer struct {
	Host   string `json:"host"`
	Method Method `json:"method"`
	// Level is that of the host's frequency with the VM on it.
	Level Level `json:"level"`
	// WattsPerCPU is the efficiency of the host's class, at its best frequency.
	WattsPerCPU float64 `json:"watts_per_cpu"`
	// Rate is the watts per vCPU that the VM is expected to cost over its life, at the loads
	// that the host will have. If it is 0, WattsPerCPU stands for it.
	Rate float64 `json:"rate,omitempty"`
	// AddedWatts is the rise in the host's draw now.
	AddedWatts float64 `json:"added_watts"`
	// Costly marks an offer that wakes a host, or whose higher frequency adds more watts than waking one would.
	Costly bool `json:"costly"`
	// AddedIncome is per hour, less what the neighbours no longer pay.
	AddedIncome float64 `json:"added_income"`
	// MilliCPU is what the VM gets. SpareMilliCPU is what the host then has left
	// at top frequency, and negative by the size of any cuts.
	MilliCPU      int64 `json:"milli_cpu"`
	SpareMilliCPU int64 `json:"spare_milli_cpu"`
}

// Compare is negative if o is better than other. Offers that cut CPU come last,
// by income. The rest go by Rate. Among equals the tightest fit wins, which lets
// emptier hosts drain; costly offers follow, by added watts.
func (o Offer) Compare(other Offer) int {
	switch reduced := o.Method == Reduced; {
	case reduced != (other.Method == Reduced):
		return order(!reduced)
	case reduced && o.AddedIncome != other.AddedIncome:
		return order(o.AddedIncome > other.AddedIncome)
	case o.rate() != other.rate():
		return order(o.rate() < other.rate())
	case o.Costly != other.Costly:
		return order(other.Costly)
	case o.Costly && o.AddedWatts != other.AddedWatts:
		return order(o.AddedWatts < other.AddedWatts)
	}
	return cmp.Compare(o.SpareMilliCPU, other.SpareMilliCPU)
}

func (o Offer) rate() float64 { return cmp.Or(o.Rate, o.WattsPerCPU) }

func order(first bool) int {
	if first {
		return -1
	}
	return 1
}

// A Placement is the offer that was taken.
type Placement struct {
	Offer
	// Actions are to be carried out before the VM starts.
	Actions []Action `json:"actions,omitempty"`
}
