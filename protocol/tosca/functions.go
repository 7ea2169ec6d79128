package tosca

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

// readInputs gives each declared input its value, or nil.
func (r *reader) readInputs(declared *yaml.Node, given map[string]string) {
	for name, definition := range r.entries(declared, "inputs") {
		text, isGiven := given[name.Value]
		switch {
		case !isGiven:
			r.inputs[name.Value] = r.defined(definition)
		case yamlfile.Text(r.get(definition, "type")) == "string":
			r.inputs[name.Value] = textNode(text, name)
		default:
			document, err := yamlfile.Parse([]byte(text))
			if err != nil {
				r.fail(name, "the value given for input %q: %w", name.Value, err)
				return
			}
			r.inputs[name.Value] = document.Root
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, known := r.inputs[name]; !known && r.err == nil {
			r.err = fmt.Errorf("the template has no input %q", name)
		}
	}
}

func textNode(text string, at *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: at.Line}
}

// evaluate returns n with the functions replaced whose results are known. It does not change n.
func (r *reader) evaluate(self *nodeTemplate, n *yaml.Node, depth int) *yaml.Node {
	if n == nil || !r.spend(n, 4) || len(n.Content) == 0 {
		return n
	}
	if depth > 2*yamlfile.MaxDepth {
		r.fail(n, "%w: a value refers to itself, or its functions nest too deep", input.ErrTooLarge)
		return n
	}
	evaluated := n
	for i, child := range n.Content {
		if result := r.evaluate(self, child, depth+1); result != child {
			if evaluated == n {
				clone := *n
				clone.Content = slices.Clone(n.Content)
				evaluated = &clone
				r.spend(n, 16)
			}
			evaluated.Content[i] = result
		}
	}
	if isCall(n) {
		if result := r.call(self, n.Content[0], items(evaluated.Content[1]), depth+1); result != nil {
			return result
		}
	}
	return evaluated
}

var functionName = regexp.MustCompile(`^(\$[a-z]|get_|(concat|join|token)$)`)

func isCall(n *yaml.Node) bool {
	return yamlfile.IsMapping(n) && len(n.Content) == 2 && functionName.MatchString(n.Content[0].Value)
}

// call returns a function's result, or nil if it is unknown.
func (r *reader) call(self *nodeTemplate, function *yaml.Node, args []*yaml.Node, depth int) *yaml.Node {
	if len(args) == 0 {
		return nil
	}
	first := yamlfile.Text(args[0])
	switch strings.TrimPrefix(function.Value, "$") { // TOSCA 2.0 adds the $
	case "get_input":
		if r.inputs[first] == nil {
			r.warn(function, "input %q has no value", first)
		}
		return r.descend(r.evaluate(self, r.inputs[first], depth), args[1:])
	case "get_property":
		if len(args) > 1 {
			return r.property(self, first, args[1:], depth)
		}
	case "concat":
		var joined strings.Builder
		for _, part := range args {
			if part.Kind != yaml.ScalarNode || !r.spend(function, len(part.Value)) {
				return nil
			}
			joined.WriteString(yamlfile.Text(part))
		}
		return textNode(joined.String(), function)
	}
	return nil
}

// property looks in the named node or, for HOST, in each of the hosts of self, nearest first.
func (r *reader) property(self *nodeTemplate, of string, path []*yaml.Node, depth int) *yaml.Node {
	switch of {
	case "SELF":
		return r.propertyOf(self, path, depth)
	case "HOST":
		isHost := func(requirement protocol.Requirement) bool { return requirement.Host }
		for host := r.provider(self, isHost); host != nil; host = r.provider(host, isHost) {
			if value := r.propertyOf(host, path, depth); value != nil {
				return value
			}
		}
		return nil
	}
	return r.propertyOf(r.byName[of], path, depth)
}

// propertyOf follows a path that begins with a property, a capability or a requirement of a node.
func (r *reader) propertyOf(owner *nodeTemplate, path []*yaml.Node, depth int) *yaml.Node {
	if owner == nil {
		return nil
	}
	name := yamlfile.Text(path[0])
	if value := owner.properties[name]; value != nil || len(path) == 1 {
		return r.descend(r.evaluate(owner, value, depth), path[1:])
	}
	if value := r.get(owner.body, "capabilities", name, "properties", yamlfile.Text(path[1])); value != nil {
		return r.descend(r.evaluate(owner, value, depth), path[2:])
	}
	provider := r.provider(owner, func(requirement protocol.Requirement) bool { return requirement.Name == name })
	if provider == nil {
		return nil
	}
	// A property of what is required may be one of its node or of any capability of that.
	for _, capability := range yamlfile.Pairs(r.get(provider.body, "capabilities")) {
		if value := r.get(capability, "properties", yamlfile.Text(path[1])); value != nil {
			return r.descend(r.evaluate(provider, value, depth), path[2:])
		}
	}
	return r.propertyOf(provider, path[1:], depth)
}

// provider returns the node that satisfies the first matching requirement of n, if any.
func (r *reader) provider(n *nodeTemplate, matches func(protocol.Requirement) bool) *nodeTemplate {
	if n == nil || !r.spend(n.key, 1+len(n.managed.Requirements)) {
		return nil
	}
	if i := slices.IndexFunc(n.managed.Requirements, matches); i >= 0 {
		return r.byName[n.managed.Requirements[i].Node]
	}
	return nil
}

// descend follows keys and list indices into n.
func (r *reader) descend(n *yaml.Node, path []*yaml.Node) *yaml.Node {
	for _, step := range path {
		if i, err := strconv.Atoi(step.Value); err == nil && yamlfile.IsSequence(n) && 0 <= i && i < len(n.Content) {
			n = n.Content[i]
		} else {
			n = r.get(n, step.Value)
		}
	}
	return n
}
