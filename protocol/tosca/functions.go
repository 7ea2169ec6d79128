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
		owner := r.byName[first]
		if first == "SELF" {
			owner = self
		}
		if owner != nil && len(args) > 1 {
			return r.descend(r.evaluate(owner, owner.properties[yamlfile.Text(args[1])], depth), args[2:])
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
