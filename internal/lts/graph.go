package lts

import "slices"

// Connect fills in what follows from Nodes and Links: each node's links, and Order.
func (s *System) Connect() {
	needs, users := make([]int, len(s.Nodes)), make([]int, len(s.Nodes))
	for _, l := range s.Links {
		needs[l.Dependent]++
		users[l.Provider]++
	}
	arena := make([]*Link, 2*len(s.Links))
	for n := range s.Nodes {
		s.Nodes[n].Roles = noRoles
		s.Nodes[n].Needs, arena = arena[:0:needs[n]], arena[needs[n]:]
		s.Nodes[n].Users, arena = arena[:0:users[n]], arena[users[n]:]
	}
	for i := range s.Links {
		l := &s.Links[i]
		l.ID = int32(i)
		s.Nodes[l.Dependent].Needs = append(s.Nodes[l.Dependent].Needs, l)
		s.Nodes[l.Provider].Users = append(s.Nodes[l.Provider].Users, l)
	}
	s.sort()
}

func (s *System) sort() {
	visited, placed := make([]bool, len(s.Nodes)), make([]bool, len(s.Nodes))
	s.Order = make([]int, 0, len(s.Nodes))
	var place, visit func(n int)
	place = func(n int) {
		if n >= 0 && !placed[n] {
			placed[n] = true
			place(s.Nodes[n].Host) // only on a cycle is the host not placed yet
			s.Order = append(s.Order, n)
		}
	}
	visit = func(n int) {
		if visited[n] {
			return
		}
		visited[n] = true
		for _, l := range s.Nodes[n].Needs {
			visit(l.Provider)
		}
		place(n)
	}
	for n := range s.Nodes {
		visit(n)
	}
}

// HostCycle is Cycle for the links from guests to their hosts.
func (s *System) HostCycle() []string {
	// Order has every host before its guests, unless there is such a cycle.
	placed := make([]bool, len(s.Nodes))
	for _, n := range s.Order {
		if host := s.Nodes[n].Host; host >= 0 && !placed[host] {
			return s.cycle(func(l *Link) bool { return l.Kind == Containment })
		}
		placed[n] = true
	}
	return nil
}

// Cycle returns the names along a cycle of links, with the first repeated at the end, or nil if there is none.
func (s *System) Cycle() []string { return s.cycle(func(*Link) bool { return true }) }

func (s *System) cycle(follow func(*Link) bool) []string {
	const unseen, open, done = 0, 1, 2
	mark := make([]uint8, len(s.Nodes))
	var path []string
	var visit func(n int) bool
	visit = func(n int) bool {
		if mark[n] == done {
			return false
		}
		path = append(path, s.Nodes[n].Name)
		if mark[n] == open {
			return true
		}
		mark[n] = open
		for _, l := range s.Nodes[n].Needs {
			if follow(l) && visit(l.Provider) {
				return true
			}
		}
		mark[n], path = done, path[:len(path)-1]
		return false
	}
	for n := range s.Nodes {
		if mark[n] == unseen && visit(n) {
			return path[slices.Index(path, path[len(path)-1]):]
		}
	}
	return nil
}
