package app

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/planner/heal/internal/lifecycle"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/tosca"
)

// FromTOSCA takes each node's settings from its properties, and its location from
// there or from a policy. A node without a command or an image is run by the scripts
// of its operations. Relative paths in properties start at dir. The error joins all
// that is wrong, and wraps ErrInvalid; the Application is then what could be read.
func FromTOSCA(template *tosca.Template, dir string) (Application, error) {
	r := templateReader{template: template, nodes: map[string]*tosca.Node{}, a: Application{Name: template.Name, archive: template.Archive}}
	for i := range template.Nodes {
		r.nodes[template.Nodes[i].Name] = &template.Nodes[i]
	}
	idle := true
	for _, node := range template.Nodes {
		c := r.component(node, dir)
		idle = idle && c.scripted() && len(node.Operations) == 0
		r.a.Components = append(r.a.Components, c)
	}
	if idle && len(template.Nodes) > 0 {
		r.fail(r.a.Components[0], errors.New("it needs the property command or image, or an operation with a script: no node has anything to run"))
	}
	return r.a, errors.Join(r.problems...)
}

type templateReader struct {
	template *tosca.Template
	nodes    map[string]*tosca.Node
	a        Application
	problems []error
	spent    int // bytes of inputs
}

func (r *templateReader) fail(c Component, err error) {
	r.problems = append(r.problems, c.invalid(err))
}

func (r *templateReader) warn(line int, format string, args ...any) {
	r.a.Warnings = append(r.a.Warnings, fmt.Sprintf("line %d: ", line)+fmt.Sprintf(format, args...))
}

func (r *templateReader) component(node tosca.Node, dir string) Component {
	managed, _ := r.template.Topology.Node(node.Name)
	c := Component{Name: node.Name, Protocol: managed.Protocol, Location: node.Location.String(), dir: dir, line: node.Line}
	scripted := isScripted(node)
	r.setProperties(&c, node, scripted)
	for _, need := range managed.Requirements {
		dependency := Dependency{Name: need.Node, NoCascade: need.NoCascade}
		if provider, _ := r.template.Topology.Node(need.Node); scripted || c.Protocol != nil || provider.Protocol != nil {
			// A program has a place of its own, so to it a host is as any other dependency.
			dependency.Requirement, dependency.Capability, dependency.Host = need.Name, need.Capability, need.Host && scripted
		}
		c.Needs = append(c.Needs, dependency)
	}
	if c.Location == "" && !node.Location.IsZero() {
		r.fail(c, errors.New("its location policy must give a name or a URL"))
	}
	switch {
	case scripted && len(node.Operations) == 0 && !node.Properties["check"].IsZero():
		r.fail(c, errors.New("it needs the property command or image, or an operation with a script"))
	case scripted && len(node.Operations) == 0 && hasType(node, "Container"):
		// Otherwise the scripts of its guests would install their software on this machine.
		r.fail(c, errors.New("it is a container, so it needs the property image"))
	case scripted && len(node.Operations) == 0 && !hasType(node, "Compute"):
		r.warn(c.line, "%q has no command, image or script, so it only orders the others", c.Name)
	case !scripted && c.Protocol == nil && len(node.Operations) > 0:
		r.warn(c.line, "the interface operations of %q are not run", c.Name)
	}
	if scripted || c.Protocol != nil {
		r.setScripts(&c, node)
	}
	return c
}

// isScripted reports whether a node has no program. The image of a machine that scripts create is the machine's.
func isScripted(node tosca.Node) bool {
	return node.Properties["command"].IsZero() && (node.Properties["image"].IsZero() || hasType(node, "Compute") && len(node.Operations) > 0)
}

func hasType(node tosca.Node, part string) bool {
	return slices.ContainsFunc(append([]string{node.Type}, node.Ancestors...), func(name string) bool {
		return slices.Contains(strings.FieldsFunc(name, func(c rune) bool { return c == '.' || c == ':' }), part)
	})
}

// setProperties does not warn of the unknown properties of a scripted node: they are for its inputs.
func (r *templateReader) setProperties(c *Component, node tosca.Node, scripted bool) {
	for _, key := range slices.Sorted(maps.Keys(node.Properties)) {
		var value yaml.Node
		err := node.Properties[key].Decode(&value)
		set, known := c.settings()[key]
		switch function, _ := call(&value); {
		case err != nil || value.IsZero():
		case scripted && (function != "" || key == "image"): // it matters only if an input asks for it
		case known:
			err = set(&value)
		case !scripted:
			r.warn(value.Line, "the property %s of %q is ignored", key, c.Name)
		}
		if err != nil {
			blamed := *c
			blamed.line = cmp.Or(value.Line, c.line)
			if nested, ok := errors.AsType[*nestedError](err); ok {
				blamed.line = nested.line
			}
			r.fail(blamed, fmt.Errorf("%s: %w", key, err))
		}
	}
}

func (r *templateReader) setScripts(c *Component, node tosca.Node) {
	c.Scripts = map[string]Script{}
	for _, operation := range node.Operations {
		if !runs(c.Protocol, operation) {
			r.warn(c.line, "the operation %s.%s of %q is not in its protocol, and is never run", operation.Interface, operation.Name, c.Name)
			continue
		}
		file := operation.Implementation
		if strings.Contains(file, "://") {
			r.fail(*c, fmt.Errorf("operation %s: %s is a URL, and only local files are run", operation.Name, file))
			continue
		}
		script := Script{File: filepath.FromSlash(file)}
		if !path.IsAbs(file) && operation.Dir != "." { // a template that was not read from a file has no folder of its own
			script.File = r.path(path.Join(operation.Dir, file))
		}
		for _, name := range slices.Sorted(maps.Keys(operation.Inputs)) {
			if !probe.IsIdentifier(name) {
				r.warn(c.line, "the input %s of %q may not reach its script: a shell passes on only names of letters, digits and _", name, c.Name)
			}
			if err := r.setInput(c, &script, name, operation.Inputs[name]); err != nil {
				r.fail(*c, fmt.Errorf("operation %s: input %s: %w", operation.Name, name, err))
			}
		}
		if _, taken := c.Scripts[operation.Name]; taken {
			r.fail(*c, fmt.Errorf("two of its interfaces have the operation %s", operation.Name))
		}
		c.Scripts[operation.Name] = script
	}
}

// path makes absolute a path that the template gives, unless it is within an archive.
func (r *templateReader) path(file string) string {
	if r.template.Archive != nil {
		return filepath.FromSlash(file)
	}
	return Component{}.absolute(filepath.FromSlash(file))
}

// runs reports whether a protocol has a use for an operation.
func runs(p *protocol.Protocol, operation tosca.Operation) bool {
	if p == nil {
		return (operation.Interface == "Standard" || operation.Interface == protocol.Lifecycle) && slices.Contains(lifecycle.Standard, operation.Name)
	}
	return slices.ContainsFunc(p.Operations, func(o protocol.Operation) bool {
		return o.Name == operation.Name && (o.Interface == "" || o.Interface == operation.Interface)
	})
}
