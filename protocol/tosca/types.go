package tosca

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
)

// The sections that declare types.
const (
	nodeTypes         = "node_types"
	relationshipTypes = "relationship_types"
	capabilityTypes   = "capability_types"
	policyTypes       = "policy_types"
)

type typeKey struct{ section, name string }

// typeDef is a type. Its body is nil if no file declares it, as with the normative types.
type typeDef struct {
	name, namespace string
	body            *yaml.Node
}

// lineage is a type and then its ancestors.
type lineage []*typeDef

// lineage resolves a type's name as a file imported under namespace would.
func (r *reader) lineage(section, namespace string, name *yaml.Node) lineage {
	var line lineage
	for yamlfile.Text(name) != "" && r.spend(name, 1+len(line)/16) {
		def := cmp.Or(
			r.types[typeKey{section, namespace + name.Value}],
			r.types[typeKey{section, name.Value}],
			r.types[typeKey{section, strings.Replace(name.Value, ".", ":", 1)}], // TOSCA 1.0 writes prefix.Type
		)
		switch {
		case def == nil:
			return append(line, &typeDef{name: name.Value})
		case len(line) > 0 && def == line[len(line)-1]:
			return line // a file's own version of a normative type
		case slices.Contains(line, def):
			r.fail(name, "type %q derives from itself", def.name)
		case len(line) == yamlfile.MaxDepth:
			r.fail(name, "%w: types derive more than %d deep", input.ErrTooLarge, yamlfile.MaxDepth)
		}
		line = append(line, def)
		namespace, name = def.namespace, r.get(def.body, "derived_from")
	}
	return line
}

// includes reports whether one of the types has this last part to its name, so
// that "HostedOn" covers tosca.relationships.HostedOn and tosca:HostedOn.
func (l lineage) includes(shortName string) bool {
	return slices.ContainsFunc(l, func(def *typeDef) bool { return strings.EqualFold(short(def.name), shortName) })
}

func short(typeName string) string { return typeName[strings.LastIndexAny(typeName, ".:")+1:] }

// properties returns the defaults of the types, overridden by what body assigns.
func (r *reader) properties(line lineage, body *yaml.Node) map[string]*yaml.Node {
	values := map[string]*yaml.Node{}
	for _, def := range slices.Backward(line) {
		for name, definition := range r.entries(r.get(def.body, "properties"), "properties") {
			if value := r.defined(definition); value != nil {
				values[name.Value] = value
			}
		}
	}
	for name, value := range r.entries(r.get(body, "properties"), "properties") {
		values[name.Value] = value
	}
	return values
}

// defined returns the value that a property or parameter definition gives, if any.
// A derived type may write the value alone.
func (r *reader) defined(definition *yaml.Node) *yaml.Node {
	for _, key := range []string{"value", "default"} {
		if value := r.get(definition, key); value != nil {
			return value
		}
	}
	for _, key := range []string{"type", "required", "description", "constraints", "validation"} {
		if r.get(definition, key) != nil {
			return nil
		}
	}
	return yamlfile.Get(definition)
}
