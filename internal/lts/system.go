// Package lts is the labelled transition system of a topology, in the form that
// packages protocol and planner compute with: indices and bit sets, not names.
package lts

import (
	"iter"
	"math/bits"
)

// Set is a set of one machine's states, or of its operations.
type Set uint64

// Only returns the set whose one member is i. Here and in Has, the mask spares a test of i's range.
func Only(i uint8) Set { return 1 << (i & 63) }

// Has reports whether i is a member.
func (s Set) Has(i uint8) bool { return s&Only(i) != 0 }

// Members yields the members in ascending order.
func (s Set) Members() iter.Seq[uint8] {
	return func(yield func(uint8) bool) {
		for rest := s; rest != 0 && yield(uint8(bits.TrailingZeros64(uint64(rest)))); {
			rest &= rest - 1
		}
	}
}

// Machine is a management protocol, with its crashed sink and its reset operation.
type Machine struct {
	States           []string
	Initial, Crashed uint8
	// Index finds a state by its name or by an alias.
	Index map[string]uint8
	Ops   []Op
	// Exits sums up Ops by the state that they start from.
	Exits []Exits
	// Handlers lists, for each state, the targets of its fault transitions.
	Handlers [][]uint8
	// Working holds the states that offer a capability.
	Working Set
}

// Exits are the operations that start from one state, and the states that they lead to.
type Exits struct{ Ops, To Set }

// AllStates returns the set of every state.
func (m *Machine) AllStates() Set { return ^Set(0) >> (64 - len(m.States)) }

// AllOps returns the set of every operation.
func (m *Machine) AllOps() Set { return ^Set(0) >> (64 - len(m.Ops)) }

// Matters reports whether a change of state can make any difference to a dependent or a guest.
func (m *Machine) Matters(from, to uint8) bool {
	return (Only(from)|Only(to))&(m.Working|Only(m.Initial)) != 0
}

// Op is an operation from one state.
type Op struct {
	From, To        uint8
	Cost            int64
	Interface, Name string
}

// Kind says what becomes of a dependent when its provider withdraws.
type Kind uint8

// The kinds of link.
const (
	Cascading   Kind = iota // it has a fault
	StartOnly               // nothing
	Containment             // it is reset
)

// Link ties a dependent to a provider. A hosted node has two links to its host:
// its requirement, and a Containment that every state but the initial one needs and offers.
type Link struct {
	ID   int32
	Kind Kind
	// InQuorum marks a link that needs nothing itself: a Group says what is needed of it and its like.
	InQuorum            bool
	Dependent, Provider int
	// NeedStates and NeedOps belong to the dependent. NeedStates is empty for StartOnly.
	NeedStates, NeedOps Set
	// Offered holds the provider's states that satisfy the link.
	Offered Set
}

// Withdraws reports whether the provider stops satisfying the link by this change of state.
func (l *Link) Withdraws(from, to uint8) bool { return l.Offered.Has(from) && !l.Offered.Has(to) }

// Node is one component.
type Node struct {
	Name string
	*Machine
	// Host is -1 for a node that has none.
	Host         int
	Needs, Users []*Link
	*Roles
}

// System is a whole topology.
type System struct {
	Nodes []Node
	Links []Link
	// Capability names what a link needs. Only messages ask, so it is kept out of the links, which planning passes over many times.
	Capability func(*Link) string
	ByName     map[string]int
	// Order lists providers before their dependents, as far as cycles allow, and hosts before their guests.
	Order []int

	Groups        []*Group
	hasExclusions bool
}

// State holds each node's state.
type State []uint8

// Handle lets a public type carry a System, by embedding, without exporting it.
type Handle struct{ sys *System }

// NewHandle wraps s.
func NewHandle(s *System) Handle { return Handle{s} }

func (h Handle) system() *System { return h.sys }

// Of returns the System of a value that embeds a Handle. That of a zero Handle is empty.
func Of(h interface{ system() *System }) *System {
	if s := h.system(); s != nil {
		return s
	}
	return &System{}
}
