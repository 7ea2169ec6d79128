package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

const (
	maxDeclared = 63 // with Crashed or Reset, what an lts.Set holds
	maxCost     = 1_000_000_000
)

// compiled is a valid protocol with its names resolved.
type compiled struct {
	*lts.Machine
	needStates, needOps, offered namedSets
}

// namedSets holds a set for each requirement or capability.
type namedSets struct {
	all    lts.Set // what All gives to every name
	byName map[string]lts.Set
}

func (s *namedSets) of(name string) lts.Set { return s.all | s.byName[name] }

func (s *namedSets) include(names []string, member int) {
	for _, name := range names {
		if name == All {
			s.all |= lts.Only(uint8(member))
			continue
		}
		if s.byName == nil {
			s.byName = map[string]lts.Set{}
		}
		s.byName[name] |= lts.Only(uint8(member))
	}
}

// Validate reports the first rule that p breaks, in an error that wraps [ErrInvalid].
func (p *Protocol) Validate() error {
	if _, err := p.compile(); err != nil {
		return fmt.Errorf("%w protocol: %w", ErrInvalid, err)
	}
	return nil
}

func (p *Protocol) compile() (*compiled, error) {
	if len(p.States) > maxDeclared || len(p.Operations) > maxDeclared {
		return nil, fmt.Errorf("%d states and %d operations: the limit is %d of each", len(p.States), len(p.Operations), maxDeclared)
	}
	c := &compiled{Machine: &lts.Machine{
		Index: map[string]uint8{}, States: make([]string, 0, len(p.States)+1), Ops: make([]lts.Op, 0, len(p.Operations)+1),
	}}
	for _, add := range []func(*Protocol) error{c.addStates, c.addOperations, c.addFaults, c.addAliases} {
		if err := add(p); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *compiled) addStates(p *Protocol) error {
	for i, s := range p.States {
		switch _, taken := c.Index[s.Name]; {
		case s.Name == "":
			return errors.New("a state has no name")
		case s.Name == Crashed:
			return fmt.Errorf("state %q is built in and cannot be declared", Crashed)
		case taken:
			return fmt.Errorf("state %q is declared twice", s.Name)
		}
		c.Index[s.Name] = uint8(i)
		c.States = append(c.States, s.Name)
		c.needStates.include(s.Requires, i)
		c.offered.include(s.Offers, i)
		if len(s.Offers) > 0 {
			c.Working |= lts.Only(uint8(i))
		}
	}
	var declared bool
	c.Initial, declared = c.Index[p.Initial]
	if !declared {
		return fmt.Errorf("the initial state %q is not declared", p.Initial)
	}
	if initial := p.States[c.Initial]; len(initial.Requires)+len(initial.Offers) > 0 {
		return fmt.Errorf("the initial state %q must need and offer nothing", p.Initial)
	}
	c.Crashed = uint8(len(c.States))
	c.States = append(c.States, Crashed)
	c.Exits = make([]lts.Exits, len(c.States))
	return nil
}

func (c *compiled) addOperations(p *Protocol) error {
	for i, o := range p.Operations {
		from, to, err := c.ends(o.From, o.To)
		if err != nil {
			return fmt.Errorf("operation %q: %w", o.Name, err)
		}
		if err := c.addOp(lts.Op{From: from, To: to, Cost: int64(o.Cost), Interface: o.Interface, Name: o.Name}); err != nil {
			return err
		}
		c.needOps.include(o.Requires, i)
		c.needOps.include(p.States[to].Requires, i)
	}
	return c.addOp(lts.Op{From: c.Crashed, To: c.Initial, Cost: int64(p.ResetCost), Name: Reset})
}

func (c *compiled) addOp(op lts.Op) error {
	op.Interface, op.Cost = cmp.Or(op.Interface, Lifecycle), cmp.Or(op.Cost, 1)
	same := func(o lts.Op) bool { return o.From == op.From && o.Interface == op.Interface && o.Name == op.Name }
	switch {
	case op.Name == "":
		return fmt.Errorf("an operation from %q has no name", c.States[op.From])
	case op.Cost < 0 || op.Cost > maxCost:
		return fmt.Errorf("operation %q: the cost %d is not between 0 and %d", op.Name, op.Cost, maxCost)
	case slices.ContainsFunc(c.Ops, same):
		return fmt.Errorf("operation %q leaves state %q twice, so its outcome is unknown", op.Name, c.States[op.From])
	}
	c.Exits[op.From].Ops |= lts.Only(uint8(len(c.Ops)))
	c.Exits[op.From].To |= lts.Only(op.To)
	c.Ops = append(c.Ops, op)
	return nil
}

func (c *compiled) addFaults(p *Protocol) error {
	c.Handlers = make([][]uint8, len(c.States))
	for _, f := range p.Faults {
		from, to, err := c.ends(f.From, f.To)
		switch {
		case err != nil:
		case !covers(p.States[from].Requires, p.States[to].Requires) || covers(p.States[to].Requires, p.States[from].Requires):
			err = errors.New("a handler must need only some of the requirements of the state it leaves")
		case !covers(p.States[from].Offers, p.States[to].Offers):
			err = errors.New("a handler must not offer a new capability")
		}
		if err != nil {
			return fmt.Errorf("fault from %q to %q: %w", f.From, f.To, err)
		}
		if !slices.Contains(c.Handlers[from], to) {
			c.Handlers[from] = append(c.Handlers[from], to)
		}
	}
	return nil
}

// addAliases comes last, so that a protocol cannot use these names without declaring them.
func (c *compiled) addAliases(p *Protocol) error {
	running, declared := c.Index[cmp.Or(p.Running, Started)]
	if !declared {
		if p.Running != "" {
			return fmt.Errorf("the running state %q is not declared", p.Running)
		}
		listed := func(s State) int { return len(s.Requires) + len(s.Offers) }
		running = c.Index[slices.MaxFunc(p.States, func(a, b State) int { return listed(a) - listed(b) }).Name]
	}
	for alias, state := range map[string]uint8{Unavailable: c.Initial, Started: running, Failed: c.Crashed, Crashed: c.Crashed} {
		if _, declared := c.Index[alias]; !declared {
			c.Index[alias] = state
		}
	}
	return nil
}

func (c *compiled) ends(fromName, toName string) (from, to uint8, err error) {
	for _, name := range []string{fromName, toName} {
		if _, declared := c.Index[name]; !declared {
			return 0, 0, fmt.Errorf("state %q is not declared", name)
		}
	}
	return c.Index[fromName], c.Index[toName], nil
}

// covers reports whether the names in whole include those in part.
func covers(whole, part []string) bool {
	has := make(map[string]bool, len(whole))
	for _, name := range whole {
		has[name] = true
	}
	return has[All] || !slices.ContainsFunc(part, func(name string) bool { return !has[name] })
}
