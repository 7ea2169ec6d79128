package app

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/tosca"
)

var (
	functionName      = regexp.MustCompile(`^(\$[a-z]|get_|(concat|join|token)$)`)
	addressAttributes = []string{"private_address", "public_address", "ip_address"}
)

// call returns the function that a value still holds, if any.
func call(value *yaml.Node) (function string, args []*yaml.Node) {
	if !yamlfile.IsMapping(value) || len(value.Content) != 2 || !functionName.MatchString(value.Content[0].Value) {
		return "", nil
	}
	args = value.Content[1:]
	if yamlfile.IsSequence(args[0]) {
		args = args[0].Content
	}
	return strings.TrimPrefix(value.Content[0].Value, "$"), args
}

// setInput turns an operation's input into a variable of its script.
func (r *templateReader) setInput(c *Component, script *Script, name string, input tosca.Value) error {
	var value yaml.Node
	if err := input.Decode(&value); err != nil || input.IsZero() {
		return err
	}
	if function, args := call(&value); function == "get_artifact" && len(args) > 1 {
		for _, owner := range r.subjects(c.Name, args[0].Value) {
			if file, has := owner.Artifacts[args[1].Value]; has {
				script.Artifacts = with(script.Artifacts, name, r.path(file))
				return nil
			}
		}
		return fmt.Errorf("%s has no artifact %q", args[0].Value, args[1].Value)
	}
	text, err := r.text(c, c.Name, &value, 0)
	script.Inputs = with(script.Inputs, name, text)
	return err
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// subjects returns the nodes in which a function of self looks: for HOST, its hosts, nearest first.
func (r *templateReader) subjects(self, written string) (nodes []*tosca.Node) {
	switch {
	case written == "SELF":
		return []*tosca.Node{r.nodes[self]}
	case r.nodes[written] != nil:
		return []*tosca.Node{r.nodes[written]}
	case written == "HOST":
		if host := r.provider(self, func(need protocol.Requirement) bool { return need.Host }); host != nil {
			return append([]*tosca.Node{host}, r.subjects(host.Name, written)...)
		}
	}
	return nil
}

func (r *templateReader) provider(of string, matches func(protocol.Requirement) bool) *tosca.Node {
	node, _ := r.template.Topology.Node(of)
	if i := slices.IndexFunc(node.Requirements, matches); i >= 0 {
		return r.nodes[node.Requirements[i].Node]
	}
	return nil
}

// text evaluates a value of the node self for component c. A list or a mapping becomes JSON.
func (r *templateReader) text(c *Component, self string, value *yaml.Node, depth int) (string, error) {
	const maxDepth = 8
	function, args := call(value)
	switch {
	case depth > maxDepth:
		return "", fmt.Errorf("it refers to itself, or its functions nest more than %d deep", maxDepth)
	case function == "get_attribute" && len(args) > 1:
		return r.attribute(c, self, args, depth+1)
	case function == "concat":
		return r.join(c, self, args, "", depth+1)
	case function == "join" && len(args) > 0 && yamlfile.IsSequence(args[0]):
		return r.join(c, self, args[0].Content, yamlfile.Text(args[len(args)-1]), depth+1)
	case function == "get_input" && len(args) > 0:
		return "", fmt.Errorf("the template's input %q has no value", args[0].Value)
	case function == "get_property" && len(args) > 1:
		return "", fmt.Errorf("%s has no value for the property %q", args[0].Value, args[len(args)-1].Value)
	case function != "":
		return "", fmt.Errorf("the function %s cannot be evaluated", function)
	case value.Kind == yaml.ScalarNode:
		return yamlfile.Text(value), nil
	}
	return r.asJSON(c, self, value, depth)
}

func (r *templateReader) join(c *Component, self string, parts []*yaml.Node, separator string, depth int) (string, error) {
	texts := make([]string, len(parts))
	for i, part := range parts {
		var err error
		if texts[i], err = r.text(c, self, part, depth); err != nil {
			return "", err
		}
	}
	return strings.Join(texts, separator), r.spend(texts)
}

// spend bounds what attributes that refer to each other can expand to.
func (r *templateReader) spend(texts []string) error {
	const limit = 16 << 20
	for _, text := range texts {
		r.spent += 16 + len(text)
	}
	if r.spent > limit {
		return fmt.Errorf("the inputs expand to more than %d MiB", limit>>20)
	}
	return nil
}

func (r *templateReader) asJSON(c *Component, self string, value *yaml.Node, depth int) (string, error) {
	if function, _ := call(value); function != "" || value.Kind == yaml.ScalarNode {
		text, err := r.text(c, self, value, depth)
		if value.Tag != "!!str" && function == "" && json.Valid([]byte(value.Value)) {
			return value.Value, nil
		}
		quoted, _ := json.Marshal(text)
		return string(quoted), err
	}
	parts := make([]string, len(value.Content))
	for i, part := range value.Content {
		var err error
		if parts[i], err = r.asJSON(c, self, part, depth); err != nil {
			return "", err
		}
	}
	if yamlfile.IsSequence(value) {
		return "[" + strings.Join(parts, ",") + "]", r.spend(parts)
	}
	var members []string
	for i := 0; i < len(parts); i += 2 {
		key, _ := json.Marshal(value.Content[i].Value)
		members = append(members, string(key)+":"+parts[i+1])
	}
	return "{" + strings.Join(members, ",") + "}", r.spend(parts)
}

// attribute evaluates get_attribute, whose arguments are a node, perhaps one of its requirements or capabilities, and a name.
func (r *templateReader) attribute(c *Component, self string, args []*yaml.Node, depth int) (string, error) {
	name := args[len(args)-1].Value
	for _, owner := range r.subjects(self, args[0].Value) {
		if provider := r.provider(owner.Name, func(need protocol.Requirement) bool { return need.Name == args[1].Value }); provider != nil && len(args) > 2 {
			owner = provider
		}
		if slices.Contains(addressAttributes, name) {
			return r.address(c, owner), nil
		}
		if name == "tosca_name" {
			return owner.Name, nil
		}
		for _, given := range []tosca.Value{owner.Attributes[name], owner.Properties[name]} {
			var value yaml.Node
			if !given.IsZero() && given.Decode(&value) == nil {
				return r.text(c, owner.Name, &value, depth)
			}
		}
	}
	return "", fmt.Errorf("the attribute %q of %s is not known before the application runs", name, args[0].Value)
}

// address stands for the address of a node's machine, which becomes a dependency of c so that it is known in time.
func (r *templateReader) address(c *Component, node *tosca.Node) string {
	if hosts := r.subjects(node.Name, "HOST"); len(hosts) > 0 && isScripted(*node) {
		node = hosts[len(hosts)-1]
	}
	if node.Name != c.Name && !slices.ContainsFunc(c.Needs, func(need Dependency) bool { return need.Name == node.Name }) {
		c.Needs = append(c.Needs, Dependency{Name: node.Name, Requirement: "dependency"})
	}
	for variable := range (heal.Program{}).Bind(0, heal.Addresses{node.Name: "host:0"}).Env {
		if strings.HasSuffix(variable, "_HOST") {
			return "$(" + variable + ")"
		}
	}
	return ""
}
