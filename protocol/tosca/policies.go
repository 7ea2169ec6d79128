package tosca

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

func (r *reader) applyPolicies(topology *yaml.Node) {
	groups := map[string][]*nodeTemplate{}
	for name, group := range r.entries(yamlfile.Get(topology, "groups"), "groups") {
		members := r.targets(cmp.Or(r.get(group, "members"), r.get(group, "targets")), nil)
		groups[name.Value] = members
		// Early drafts, which Brooklyn follows, put policies within groups.
		for _, policy := range items(r.get(group, "policies")) {
			for kind, location := range yamlfile.Pairs(policy) {
				if strings.EqualFold(short(kind.Value), "location") {
					r.locate(members, location)
				}
			}
		}
	}
	for name, policy := range r.entries(yamlfile.Get(topology, "policies"), "policies") {
		line := r.lineage(policyTypes, "", r.get(policy, "type"))
		switch {
		case line.includes("Protocol") && !isManagementProtocol(line, r.properties(line, policy)):
			r.warn(name, "policy %q has no effect: it has no states, so it is not a management protocol", name.Value)
		case line.includes("Protocol"):
			r.assignProtocol(name, r.properties(line, policy), r.targets(r.get(policy, "targets"), groups))
		case line.includes("Location") || line.includes("Placement"):
			location := cmp.Or(r.properties(line, policy)["location"], r.get(policy, "properties"))
			r.locate(r.targets(r.get(policy, "targets"), groups), location)
		}
	}
}

// isManagementProtocol tells TosKer's policy from others whose type happens to be called Protocol.
func isManagementProtocol(line lineage, properties map[string]*yaml.Node) bool {
	isTosKers := func(def *typeDef) bool { return strings.HasPrefix(strings.ToLower(def.name), "tosker") }
	return slices.ContainsFunc(line, isTosKers) || cmp.Or(properties["states"], properties["transitions"], properties["initial_state"]) != nil
}

func (r *reader) targets(names *yaml.Node, groups map[string][]*nodeTemplate) []*nodeTemplate {
	var nodes []*nodeTemplate
	for _, name := range items(names) {
		if n := r.byName[name.Value]; n != nil {
			nodes = append(nodes, n)
		} else if members, isGroup := groups[name.Value]; !isGroup {
			r.warn(name, "%q is listed in a group or policy, but is not a node", name.Value)
		} else if r.spend(name, 4*len(members)) {
			nodes = append(nodes, members...)
		}
	}
	return nodes
}

func (r *reader) locate(nodes []*nodeTemplate, location *yaml.Node) {
	for _, n := range nodes {
		if location == nil || !r.spend(location, 1) {
			return
		}
		n.location = location
	}
}

func (r *reader) assignProtocol(name *yaml.Node, properties map[string]*yaml.Node, nodes []*nodeTemplate) {
	p, required := r.readProtocol(name, properties)
	if err := p.Validate(); err != nil {
		r.fail(name, "policy %q: %w", name.Value, err)
	}
	if len(nodes) == 0 {
		r.warn(name, "policy %q targets no node", name.Value)
	}
	// A misspelt requirement would silently drop an ordering. TosKer's "alive" is the host's existence, which always counts.
	known := map[string]bool{protocol.All: true, "alive": true, "dependency": true, "host": true}
	for _, n := range nodes {
		if n.managed.Protocol != nil && n.managed.Protocol != p {
			r.fail(name, "node %q has two protocols", n.key.Value)
		}
		n.managed.Protocol = p
		for _, def := range append(lineage{{body: n.body}}, n.lineage...) {
			for requirement := range r.entries(r.get(def.body, "requirements"), "a requirement") {
				known[requirement.Value] = true
			}
		}
	}
	for _, requirement := range required {
		if !known[requirement.Value] {
			r.warn(requirement, "policy %q requires %q, which none of its nodes has", name.Value, requirement.Value)
		}
	}
}

// readProtocol reads TosKer's format, with our keys for faults and costs. It also returns every requirement named.
func (r *reader) readProtocol(policy *yaml.Node, properties map[string]*yaml.Node) (p *protocol.Protocol, required []*yaml.Node) {
	for key, value := range properties {
		if !slices.Contains([]string{"initial_state", "running_state", "states", "transitions", "faults", "reset_cost"}, key) {
			r.fail(value, "policy %q: unknown property %q", policy.Value, key)
		}
	}
	p = &protocol.Protocol{
		Initial: yamlfile.Text(properties["initial_state"]), Running: yamlfile.Text(properties["running_state"]),
		ResetCost: r.cost(properties["reset_cost"]),
	}
	text := func(n *yaml.Node, key string) string { return yamlfile.Text(r.get(n, key)) }
	for name, state := range r.entries(properties["states"], "states") {
		r.allowOnly(state, "a state", "requires", "offers")
		required = append(required, items(r.get(state, "requires"))...)
		p.States = append(p.States, protocol.State{Name: name.Value, Requires: r.names(state, "requires"), Offers: r.names(state, "offers")})
	}
	for _, t := range items(properties["transitions"]) {
		r.allowOnly(t, "a transition", "source", "target", "interface", "operation", "requires", "cost")
		required = append(required, items(r.get(t, "requires"))...)
		p.Operations = append(p.Operations, protocol.Operation{
			Interface: interfaceName(text(t, "interface")), Name: text(t, "operation"), From: text(t, "source"), To: text(t, "target"),
			Requires: r.names(t, "requires"), Cost: r.cost(r.get(t, "cost")),
		})
	}
	for _, f := range items(properties["faults"]) {
		r.allowOnly(f, "a fault", "source", "target")
		p.Faults = append(p.Faults, protocol.Fault{From: text(f, "source"), To: text(f, "target")})
	}
	return p, required
}

func (r *reader) allowOnly(n *yaml.Node, what string, keys ...string) {
	for key := range yamlfile.Pairs(r.mapping(n, what)) {
		if !slices.Contains(keys, key.Value) && key.Value != "description" {
			r.fail(key, "%s has no key %q, only %s", what, key.Value, strings.Join(keys, ", "))
		}
	}
}

func (r *reader) names(n *yaml.Node, key string) []string {
	var names []string
	for _, item := range items(r.get(n, key)) {
		if yamlfile.Text(item) == "" {
			r.fail(item, "%s must list names", key)
		}
		if r.spend(item, 4) {
			names = append(names, item.Value)
		}
	}
	return names
}

func (r *reader) cost(n *yaml.Node) (cost int) {
	n = r.evaluate(nil, n, 0)
	if n != nil && (n.Tag != "!!int" || n.Decode(&cost) != nil || cost < 1) {
		r.fail(n, "a cost must be a whole number from 1")
	}
	return cost
}
