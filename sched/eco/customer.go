package eco

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A UtilityStep is what a customer thinks of a VM with its CPU cut.
type UtilityStep struct {
	// Depreciation is 1 - granted/requested. The step covers cuts up to this one.
	Depreciation float64
	// Utility runs from 0, worthless, to 1, as good as the whole VM.
	Utility float64
}

// A Customer is a class of service: a price, and how much each cut in CPU hurts.
// It never changes. A nil *Customer pays nothing and accepts no cut.
type Customer struct {
	name  string
	price float64
	steps []UtilityStep
	// losses is the income lost per vCPU freed by each step, made to rise so
	// that taking the cheapest steps first takes them in order.
	losses []float64
}

// NewCustomer describes a class that pays price per vCPU-hour for a whole VM.
// The deepest step is its floor; with no steps its VMs are never cut.
func NewCustomer(name string, price float64, steps ...UtilityStep) (*Customer, error) {
	if !(price >= 0) || math.IsInf(price, 0) {
		return nil, fmt.Errorf("%w: customer %q has the price %g", ErrInvalid, name, price)
	}
	c := &Customer{name: name, price: price, steps: slices.Clone(steps)}
	slices.SortFunc(c.steps, func(a, b UtilityStep) int { return cmp.Compare(a.Depreciation, b.Depreciation) })
	last, loss := UtilityStep{0, 1}, 0.0
	for _, step := range c.steps {
		if !(step.Depreciation > last.Depreciation && step.Depreciation < 1 && step.Utility >= 0 && step.Utility <= last.Utility) {
			return nil, fmt.Errorf("%w: customer %q needs distinct depreciations between 0 and 1, with utilities that fall from at most 1 to at least 0", ErrInvalid, name)
		}
		paid := func(s UtilityStep) float64 { return price * (1 - s.Depreciation) * s.Utility }
		loss = max(loss, (paid(last)-paid(step))/(step.Depreciation-last.Depreciation))
		c.losses, last = append(c.losses, loss), step
	}
	return c, nil
}

// Name returns the name given to NewCustomer.
func (c *Customer) Name() string {
	if c == nil {
		return ""
	}
	return c.name
}

// Floor returns the least CPU that the customer accepts of the requested.
func (c *Customer) Floor(requested int64) int64 {
	if c == nil || len(c.steps) == 0 {
		return requested
	}
	return c.steps[len(c.steps)-1].keeps(requested)
}

func (s UtilityStep) keeps(requested int64) int64 {
	return requested - int64(s.Depreciation*float64(requested))
}

// Utility returns what the granted CPU is worth: 1 if uncut and 0 below the floor.
func (c *Customer) Utility(requested, granted int64) float64 {
	if granted >= requested {
		return 1
	}
	if c != nil {
		for _, step := range c.steps {
			if granted >= step.keeps(requested) {
				return step.Utility
			}
		}
	}
	return 0
}

// Price returns what a VM pays per hour: the price of the granted CPU times its utility.
func (c *Customer) Price(requested, granted int64) float64 {
	if c == nil {
		return 0
	}
	return c.price * cpus(granted) * c.Utility(requested, granted)
}
