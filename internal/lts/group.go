package lts

import (
	"iter"
	"slices"
)

// Group is a rule on how many of some nodes are in given states. A quorum needs
// at least Bound of them, for one dependent; an exclusion allows at most Bound.
type Group struct {
	// ID is the group's index in System.Groups.
	ID      int
	Name    string
	Members []Member
	Bound   int
	// Exclusive marks an exclusion, which has none of the fields below.
	Exclusive bool
	Dependent int
	// NeedStates and NeedOps belong to the dependent, as in a Link.
	NeedStates, NeedOps Set
}

// Member is a node's place in a group. It counts while it is in States.
type Member struct {
	Group  *Group
	Node   int
	States Set
}

// Shift returns what a change of the member's state adds to its group's count.
func (m Member) Shift(from, to uint8) int { return int(m.States>>to&1) - int(m.States>>from&1) }

// Count returns how many members count in st.
func (g *Group) Count(st State) int {
	count := 0
	for _, m := range g.Members {
		count += int(m.States >> st[m.Node] & 1)
	}
	return count
}

// Lost reports whether the dependent's state needs the quorum and too few members count.
func (g *Group) Lost(st State) bool {
	return g.NeedStates.Has(st[g.Dependent]) && g.Count(st) < g.Bound
}

// Roles are a node's parts in groups. Most nodes have none, and share noRoles.
type Roles struct {
	// Quorums are those that the node needs.
	Quorums     []*Group
	Memberships []Member
}

var noRoles = new(Roles)

// ownRoles returns node n's roles, to add to.
func (s *System) ownRoles(n int) *Roles {
	if s.Nodes[n].Roles == noRoles {
		s.Nodes[n].Roles = new(Roles)
	}
	return s.Nodes[n].Roles
}

// AddGroup adds a group that has no members yet, to a connected system.
func (s *System) AddGroup(g *Group) {
	g.ID = len(s.Groups)
	s.Groups = append(s.Groups, g)
	if g.Exclusive {
		s.hasExclusions = true
	} else {
		roles := s.ownRoles(g.Dependent)
		roles.Quorums = append(roles.Quorums, g)
	}
}

// Join makes node n a member of g.
func (s *System) Join(g *Group, n int, states Set) {
	m := Member{g, n, states}
	g.Members = append(g.Members, m)
	roles := s.ownRoles(n)
	roles.Memberships = append(roles.Memberships, m)
}

// MissingQuorum returns a quorum that operation op of node n needs and does not have, or nil.
func (s *System) MissingQuorum(st State, n int, op uint8) *Group {
	for _, g := range s.Nodes[n].Quorums {
		if g.NeedOps.Has(op) && g.Count(st) < g.Bound {
			return g
		}
	}
	return nil
}

// Shifts yields each group of a changed node once, with what the changes add to its count.
func (s *System) Shifts(changes []Change) iter.Seq2[*Group, int] {
	return func(yield func(*Group, int) bool) {
		if len(changes) == 1 { // the usual case, which needs no map
			c := changes[0]
			for _, m := range s.Nodes[c.Node].Memberships {
				if !yield(m.Group, m.Shift(c.From, c.To)) {
					return
				}
			}
			return
		}
		var groups []*Group
		shifts := map[*Group]int{}
		for _, c := range changes {
			for _, m := range s.Nodes[c.Node].Memberships {
				if _, seen := shifts[m.Group]; !seen {
					groups = append(groups, m.Group)
				}
				shifts[m.Group] += m.Shift(c.From, c.To)
			}
		}
		for _, g := range groups {
			if !yield(g, shifts[g]) {
				return
			}
		}
	}
}

// Violated reports whether adding shift to the count in st takes an exclusion
// beyond its bound, or further beyond it, or leaves too few for a quorum in use.
func (g *Group) Violated(st State, shift int) bool {
	if g.Exclusive {
		return shift > 0 && g.Count(st)+shift > g.Bound
	}
	return shift < 0 && g.NeedStates.Has(st[g.Dependent]) && g.Count(st)+shift < g.Bound
}

// violated returns an exclusion, or else a quorum, that the changes violate, or nil.
func (s *System) violated(st State, changes []Change, exclusive bool) *Group {
	for g, shift := range s.Shifts(changes) {
		if g.Exclusive == exclusive && g.Violated(st, shift) {
			return g
		}
	}
	return nil
}

// Excluded returns an exclusion that forbids operation op of node n, or nil.
// It counts the guests that the operation resets and the faults that it causes,
// by running it in st and undoing it.
func (s *System) Excluded(st State, n int, op uint8) *Group {
	if !s.hasExclusions {
		return nil
	}
	changes, _ := s.Fire(nil, st, n, op)
	for _, c := range slices.Backward(changes) {
		st[c.Node] = c.From
	}
	return s.violated(st, changes, true)
}

// Exceeded returns an exclusion of which too many members count in st, or nil.
func (s *System) Exceeded(st State) *Group {
	for _, g := range s.Groups {
		if g.Exclusive && g.Count(st) > g.Bound {
			return g
		}
	}
	return nil
}
