package lts

// Change is one node's change of state.
type Change struct {
	Node     int
	From, To uint8
}

// Missing returns a link that operation op of node n needs and does not have, or nil.
func (s *System) Missing(st State, n int, op uint8) *Link {
	for _, l := range s.Nodes[n].Needs {
		if l.NeedOps.Has(op) && !l.Offered.Has(st[l.Provider]) {
			return l
		}
	}
	return nil
}

// Supplied reports whether operation op of node n has all the links and quorums that it needs.
func (s *System) Supplied(st State, n int, op uint8) bool {
	return s.Missing(st, n, op) == nil && s.MissingQuorum(st, n, op) == nil
}

// Effects appends to changes what moving node n to state to changes at once:
// n itself, then the guests that it resets.
func (s *System) Effects(changes []Change, st State, n int, to uint8) []Change {
	changes = append(changes, Change{n, st[n], to})
	if to != s.Nodes[n].Initial {
		return changes
	}
	for _, l := range s.Nodes[n].Users {
		if guest := l.Dependent; l.Kind == Containment && l.NeedStates.Has(st[guest]) {
			changes = s.Effects(changes, st, guest, s.Nodes[guest].Initial)
		}
	}
	return changes
}

// Breaks reports whether the changes withdraw a link or a quorum that is in use in st.
func (s *System) Breaks(st State, changes []Change) bool {
	for _, c := range changes {
		if !s.Nodes[c.Node].Working.Has(c.From) {
			continue
		}
		for _, l := range s.Nodes[c.Node].Users {
			if l.Kind == Cascading && l.Withdraws(c.From, c.To) && l.NeedStates.Has(st[l.Dependent]) {
				return true
			}
		}
	}
	return len(s.Groups) > 0 && s.violated(st, changes, false) != nil
}

// Fire runs an enabled operation in the settled state st and settles it again.
// It appends every change to changes, and reports whether the operation withdrew something in use.
func (s *System) Fire(changes []Change, st State, n int, op uint8) (_ []Change, disruptive bool) {
	first := len(changes)
	changes = s.Effects(changes, st, n, s.Nodes[n].Ops[op].To)
	disruptive = s.Breaks(st, changes[first:])
	for _, c := range changes[first:] {
		st[c.Node] = c.To
	}
	if disruptive {
		changes = s.Settle(changes, st)
	}
	return changes, disruptive
}

// Settle resets the guests of hosts in their initial state and handles every
// pending fault, providers first. It appends the changes to changes.
func (s *System) Settle(changes []Change, st State) []Change {
	// Handlers shrink requirements, so this ends; without a cycle, after one sweep.
	for before := -1; before != len(changes); {
		before = len(changes)
		for _, n := range s.Order {
			if to := s.react(st, n); to != st[n] {
				changes = append(changes, Change{n, st[n], to})
				st[n] = to
			}
		}
	}
	return changes
}

// Lost reports whether the dependent's state needs the link and the provider's does not offer it.
func (l *Link) Lost(st State) bool {
	return l.NeedStates.Has(st[l.Dependent]) && !l.Offered.Has(st[l.Provider])
}

// react returns the state that its providers' states force on node n.
func (s *System) react(st State, n int) uint8 {
	node := &s.Nodes[n]
	var faulty Set // the states that need something lost
	for _, l := range node.Needs {
		if l.Lost(st) {
			if l.Kind == Containment {
				return node.Initial
			}
			faulty |= l.NeedStates
		}
	}
	for _, g := range node.Quorums {
		if g.Lost(st) {
			faulty |= g.NeedStates
		}
	}
	if faulty == 0 {
		return st[n]
	}
	best, mostKept := node.Crashed, -1
	for _, handler := range node.Handlers[st[n]] {
		kept := 0
		for _, l := range node.Needs {
			if l.Kind == Cascading && l.NeedStates.Has(handler) {
				kept++
			}
		}
		for _, g := range node.Quorums {
			if g.NeedStates.Has(handler) {
				kept += g.Bound
			}
		}
		if !faulty.Has(handler) && kept > mostKept {
			best, mostKept = handler, kept
		}
	}
	return best
}
