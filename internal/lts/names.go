package lts

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// All is the name that stands for every node, requirement or capability.
const All = "*"

// Unnamed is the state that Parse gives a node about which nothing is said.
const Unnamed = 0xff

// The errors that package protocol exports.
var (
	ErrInvalid    = errors.New("invalid")
	ErrNotEnabled = errors.New("operation not enabled")
)

// Parse reads a map from nodes, or All, to states.
func (s *System) Parse(config map[string]string) (State, error) {
	st := make(State, len(s.Nodes))
	fallback, hasFallback := config[All]
	unmatched := len(config)
	if hasFallback {
		unmatched--
	}
	var lastName string
	for n := range s.Nodes {
		node := &s.Nodes[n]
		name, named := config[node.Name]
		switch {
		case named:
			unmatched--
		case hasFallback:
			name = fallback
		default:
			st[n] = Unnamed
			continue
		}
		// Neighbours mostly share their protocol and their state.
		if n > 0 && name == lastName && node.Machine == s.Nodes[n-1].Machine && st[n-1] != Unnamed {
			st[n] = st[n-1]
			continue
		}
		state, known := node.Index[name]
		st[n], lastName = state, name
		if !known {
			return nil, fmt.Errorf("%w state: node %q has no state %q, only %s", ErrInvalid, node.Name, name, strings.Join(node.States, ", "))
		}
	}
	if unmatched > 0 {
		for _, name := range slices.Sorted(maps.Keys(config)) {
			if _, known := s.ByName[name]; !known && name != All {
				return nil, fmt.Errorf("%w state: there is no node %q", ErrInvalid, name)
			}
		}
	}
	return st, nil
}

// Observed is Parse with unnamed nodes in their initial state.
func (s *System) Observed(config map[string]string) (State, error) {
	st, err := s.Parse(config)
	for n := range st {
		if st[n] == Unnamed {
			st[n] = s.Nodes[n].Initial
		}
	}
	return st, err
}

// Settled is Observed with its faults handled.
func (s *System) Settled(config map[string]string) (State, error) {
	st, err := s.Observed(config)
	if err == nil {
		s.Settle(nil, st)
	}
	return st, err
}

// Names is the inverse of Parse.
func (s *System) Names(st State) map[string]string {
	config := make(map[string]string, len(st))
	for n, state := range st {
		config[s.Nodes[n].Name] = s.Nodes[n].States[state]
	}
	return config
}

// Meets returns an error unless st is the target, as Parse gives it, and within the limits of the exclusions.
func (s *System) Meets(st, target State) error {
	for n := range s.Nodes {
		if node := &s.Nodes[n]; target[n] != Unnamed && st[n] != target[n] {
			return fmt.Errorf("it leaves %q %s, not %s", node.Name, node.States[st[n]], node.States[target[n]])
		}
	}
	if g := s.Exceeded(st); g != nil {
		return fmt.Errorf("it leaves %d nodes in the states of %s", g.Count(st), g)
	}
	return nil
}

// Enabled finds an operation that can run in st. An empty iface matches any, if that leaves one operation.
func (s *System) Enabled(st State, nodeName, iface, operation string) (n int, op uint8, err error) {
	n, known := s.ByName[nodeName]
	if !known {
		return 0, 0, fmt.Errorf("%w action: there is no node %q", ErrInvalid, nodeName)
	}
	node := &s.Nodes[n]
	matches := 0
	for i, o := range node.Ops {
		if o.From == st[n] && o.Name == operation && (iface == "" || iface == o.Interface) {
			op = uint8(i)
			matches++
		}
	}
	switch {
	case matches == 0:
		err = fmt.Errorf("%w: %q has no operation %q in state %s", ErrNotEnabled, nodeName, operation, node.States[st[n]])
	case matches > 1:
		err = fmt.Errorf("%w action: %q has %q in several interfaces; name one", ErrInvalid, nodeName, operation)
	default:
		if reason := s.hindrance(st, n, op); reason != "" {
			err = fmt.Errorf("%w: %s of %q %s", ErrNotEnabled, operation, nodeName, reason)
		}
	}
	return n, op, err
}

// hindrance says why the other nodes keep operation op of node n from running, or nothing.
func (s *System) hindrance(st State, n int, op uint8) string {
	if l := s.Missing(st, n, op); l != nil {
		return fmt.Sprintf("needs %s, which is %s", s.Describe(l), s.Nodes[l.Provider].States[st[l.Provider]])
	}
	if g := s.MissingQuorum(st, n, op); g != nil {
		return fmt.Sprintf("needs %s, and has %d", g, g.Count(st))
	}
	if g := s.Excluded(st, n, op); g != nil {
		return fmt.Sprintf("would exceed %s", g)
	}
	return ""
}

// String names the group and its bound.
func (g *Group) String() string {
	if g.Exclusive {
		return fmt.Sprintf("exclusion %q (at most %d)", g.Name, g.Bound)
	}
	return fmt.Sprintf("%d of the %d providers of %q", g.Bound, len(g.Members), g.Name)
}

// Describe names what a link's dependent needs.
func (s *System) Describe(l *Link) string {
	provider := s.Nodes[l.Provider].Name
	switch {
	case l.Kind == Containment:
		return fmt.Sprintf("its host %q", provider)
	case s.Capability(l) != "":
		return fmt.Sprintf("capability %s of %q", s.Capability(l), provider)
	}
	return fmt.Sprintf("%q", provider)
}
