package tosca

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

// assignmentKeywords are the keys of a requirement that early drafts, and hasty
// indentation, put beside its name and not under it.
var assignmentKeywords = []string{"node", "capability", "relationship", "type", "properties", "node_filter", "occurrences", "lower_bound", "upper_bound"}

func (r *reader) bindRequirements() {
	for _, n := range r.nodes {
		var host *nodeTemplate
		assigned := map[string]bool{}
		for _, item := range items(r.get(n.body, "requirements")) {
			for name, assignment := range r.entries(item, "a requirement") {
				if name != item.Content[0] && slices.Contains(assignmentKeywords, name.Value) {
					continue
				}
				assigned[name.Value] = true
				details := assignment
				if !yamlfile.IsMapping(assignment) && len(item.Content) > 2 {
					details = item
				}
				written := cmp.Or(r.shortForm(assignment, "node"), r.get(details, "node"))
				if yamlfile.IsSequence(written) && len(written.Content) > 0 {
					written = written.Content[0] // TOSCA 2.0's [name, index]
				}
				target := r.byName[yamlfile.Text(written)]
				if target == nil {
					r.warnUnbound(n, name, yamlfile.Text(written))
					continue
				}
				requirement := r.requirement(n, name.Value, details, target)
				if requirement.Host && target != host {
					requirement.Host = host == nil && joinStacks(n, target)
					if requirement.Host {
						host = target
					} else {
						r.warn(name, "node %q already has a host or would be hosted on itself; %q counts as a plain dependency", n.key.Value, target.key.Value)
					}
				}
				n.managed.Requirements = append(n.managed.Requirements, requirement)
			}
		}
		r.warnUnassigned(n, assigned)
	}
}

// warnUnassigned warns of what a node's types demand and the node leaves to the orchestrator. It adds to settled.
func (r *reader) warnUnassigned(n *nodeTemplate, settled map[string]bool) {
	for _, def := range n.lineage {
		for _, item := range items(r.get(def.body, "requirements")) {
			for name, definition := range r.entries(item, "a requirement") {
				if settled[name.Value] || name != item.Content[0] && slices.Contains(assignmentKeywords, name.Value) {
					continue
				}
				settled[name.Value] = true
				if r.isMandatory(n, name.Value, cmp.Or(r.get(item, "lower_bound"), r.get(definition, "lower_bound"))) {
					r.warn(n.key, "node %q does not assign %q, which its type requires; Tenure chooses no node for it", n.key.Value, name.Value)
				}
			}
		}
	}
}

// isMandatory goes by the nearest type that gives a range, or else by the lower bound of early drafts.
func (r *reader) isMandatory(n *nodeTemplate, requirement string, lowerBound *yaml.Node) bool {
	for _, definition := range r.definitions(n, requirement) {
		if bounds := items(cmp.Or(r.get(definition, "occurrences"), r.get(definition, "count_range"))); len(bounds) > 0 {
			return yamlfile.Text(bounds[0]) != "0"
		}
	}
	if lowerBound != nil {
		return yamlfile.Text(lowerBound) != "0"
	}
	return !r.optionalByDefault
}

func (r *reader) warnUnbound(n *nodeTemplate, name *yaml.Node, target string) {
	if target == "" {
		r.warn(name, "requirement %q of node %q is unbound: it names no node", name.Value, n.key.Value)
	} else {
		r.warn(name, "requirement %q of node %q is unbound: %q is not a node", name.Value, n.key.Value, target)
	}
}

// joinStacks is union-find over hosting. It reports false where a new host would close a cycle.
func joinStacks(guest, host *nodeTemplate) bool {
	find := func(n *nodeTemplate) *nodeTemplate {
		for n.stack != nil {
			n.stack = cmp.Or(n.stack.stack, n.stack)
			n = n.stack
		}
		return n
	}
	a, b := find(guest), find(host)
	if a != b {
		a.stack = b
	}
	return a != b
}

// requirement reads an assignment's details, and takes what they leave out from the node's type.
func (r *reader) requirement(n *nodeTemplate, name string, details *yaml.Node, target *nodeTemplate) protocol.Requirement {
	relationship, capability := r.get(details, "relationship"), r.get(details, "capability")
	if template := r.relationships[yamlfile.Text(r.shortForm(relationship, "type"))]; template != nil {
		relationship = template
	}
	relationshipType := r.lineage(relationshipTypes, "", r.shortForm(relationship, "type"))
	for def, definition := range r.definitions(n, name) {
		capability = cmp.Or(capability, r.shortForm(definition, "capability"))
		if relationshipType == nil {
			relationshipType = r.lineage(relationshipTypes, def.namespace, r.shortForm(r.get(definition, "relationship"), "type"))
		}
	}
	requirement := protocol.Requirement{Name: name, Node: target.key.Value, Capability: r.capability(target, yamlfile.Text(capability))}
	requirement.Host = relationshipType.includes("HostedOn") || name == "host" && !relationshipType.includes("DependsOn") && !relationshipType.includes("ConnectsTo")

	if cascade := cmp.Or(r.get(details, "properties", "cascade"), r.properties(relationshipType, relationship)["cascade"]); cascade != nil {
		cascades := true
		if r.evaluate(n, cascade, 0).Decode(&cascades) != nil {
			r.fail(cascade, "cascade must be true or false")
		}
		requirement.NoCascade = !cascades
		if requirement.NoCascade && requirement.Host {
			r.fail(cascade, "node %q: a host cannot opt out of cascading", n.key.Value)
		}
	}
	return requirement
}

// definitions yields what each of the node's types says about a requirement, nearest type first.
func (r *reader) definitions(n *nodeTemplate, requirement string) func(yield func(*typeDef, *yaml.Node) bool) {
	return func(yield func(*typeDef, *yaml.Node) bool) {
		for _, def := range n.lineage {
			for _, item := range items(r.get(def.body, "requirements")) {
				if definition := r.get(item, requirement); definition != nil && !yield(def, definition) {
					return
				}
			}
		}
	}
}

// capability returns the name of target's capability that has the wanted name or
// type. Where the files do not tell, it returns "", which any capability satisfies.
func (r *reader) capability(target *nodeTemplate, wanted string) string {
	if wanted == "" {
		return ""
	}
	var derived string
	for _, def := range target.lineage {
		capabilities := r.get(def.body, "capabilities")
		if r.get(capabilities, wanted) != nil {
			return wanted
		}
		for name, definition := range r.entries(capabilities, "capabilities") {
			line := r.lineage(capabilityTypes, def.namespace, r.shortForm(definition, "type"))
			if line.includes(short(wanted)) {
				if line[:1].includes(short(wanted)) {
					return name.Value
				}
				derived = cmp.Or(derived, name.Value)
			}
		}
	}
	return derived
}
