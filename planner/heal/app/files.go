package app

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/compose"
	"github.com/tenure/tenure/protocol/tosca"
)

// FromTOSCA takes each node's settings from its properties, and its location
// from there or from a policy. Relative paths start at dir. Errors wrap ErrInvalid.
func FromTOSCA(template *tosca.Template, dir string) (Application, error) {
	a := Application{Name: template.Name}
	for _, node := range template.Nodes {
		managed, _ := template.Topology.Node(node.Name)
		c := Component{Name: node.Name, Needs: needs(managed), Location: node.Location.String(), dir: dir, line: node.Line}
		for _, key := range slices.Sorted(maps.Keys(node.Properties)) {
			var value yaml.Node
			set, known := c.settings()[key]
			if err := node.Properties[key].Decode(&value); err != nil {
				return a, c.invalid(err)
			} else if value.IsZero() {
				continue
			}
			if !known {
				a.Warnings = append(a.Warnings, fmt.Sprintf("line %d: the property %s of %q is ignored", value.Line, key, c.Name))
			} else if err := set(&value); err != nil {
				c.line = value.Line
				if nested, ok := errors.AsType[*nestedError](err); ok {
					c.line = nested.line
				}
				return a, c.invalid(fmt.Errorf("%s: %w", key, err))
			}
		}
		switch {
		case managed.Protocol != nil:
			return a, c.invalid(errors.New("it has a protocol of its own, and the built-in controllers know only the default one"))
		case len(c.Program.Command) == 0 && c.Program.Image == "":
			return a, c.invalid(errors.New("it needs the property command or image"))
		case c.Location == "" && !node.Location.IsZero():
			return a, c.invalid(errors.New("its location policy must give a name or a URL"))
		case len(node.Operations) > 0:
			a.Warnings = append(a.Warnings, fmt.Sprintf("line %d: the interface operations of %q are not run", c.line, c.Name))
		}
		a.Components = append(a.Components, c)
	}
	return a, nil
}

const extensionKey = "x-tenure"

// composeKeys are those that have an effect.
var composeKeys = []string{
	"command", "depends_on", "deploy", "entrypoint", "env_file", "environment", "extends",
	"healthcheck", "image", "links", "ports", "scale", "working_dir",
}

// FromCompose takes each service's settings from its Compose keys, and then from
// its key x-tenure. Errors wrap ErrInvalid.
func FromCompose(project *compose.Project) (Application, error) {
	a := Application{Name: project.Name}
	for _, service := range project.Services {
		managed, _ := project.Topology.Node(service.Name)
		c := Component{
			Name: service.Name, Needs: needs(managed), dir: project.Dir, line: service.Line,
			Program: heal.Program{
				Command: slices.Concat(service.Entrypoint, service.Command), Image: service.Image,
				Env: service.Environment, Check: composeCheck(service.Healthcheck),
			},
		}
		if service.Image == "" { // otherwise it is a path within the image
			c.WorkDir = service.WorkingDir
		}
		if service.Replicas != 1 {
			c.Replicas = service.Replicas
		}
		for _, key := range service.Keys {
			if !slices.Contains(composeKeys, key) && !strings.HasPrefix(key, "x-") {
				a.Warnings = append(a.Warnings, fmt.Sprintf("line %d: the key %s of %q is ignored", c.line, key, c.Name))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(service.Extensions)) {
			if key != extensionKey && levenshtein.ComputeDistance(strings.ToLower(key), extensionKey) <= 2 {
				a.Warnings = append(a.Warnings, fmt.Sprintf("line %d: the key %s of %q is ignored: did you mean %s?", c.line, key, c.Name, extensionKey))
			}
		}
		if len(service.Ports) > 0 {
			c.Program.Port = service.Ports[0].Target
		}
		if extension := service.Extensions[extensionKey]; extension != nil {
			var document yaml.Node
			err := yaml.Unmarshal(extension, &document)
			if err == nil {
				err = c.settings().apply(document.Content[0])
			}
			if err != nil {
				return a, c.invalid(fmt.Errorf("x-tenure: %w", err))
			}
		}
		switch {
		case len(service.Missing) > 0:
			return a, c.invalid(fmt.Errorf("it depends on %q, which is not a service", service.Missing[0]))
		case len(service.Awaits) > 0:
			return a, c.invalid(fmt.Errorf("it waits for %q with service_completed_successfully, but a service that ends is restarted: "+
				"make that step the first part of this service's command", service.Awaits[0]))
		case service.Replicas == 0:
			return a, c.invalid(errors.New("it is scaled to 0: remove it instead"))
		case len(c.Program.Command) > 0 && strings.HasPrefix(c.Program.Command[0], "-"):
			return a, c.invalid(errors.New("its command replaces the image's entrypoint, so it must name a program, or entrypoint must"))
		}
		a.Components = append(a.Components, c)
	}
	return a, nil
}

func composeCheck(h *compose.Healthcheck) heal.Check {
	if h == nil {
		return heal.Check{}
	}
	check := heal.Check{Exec: h.Test[1:], Interval: h.Interval, Timeout: h.Timeout, Failures: h.Retries}
	if h.Test[0] == "CMD-SHELL" {
		check.Exec = shell(strings.Join(check.Exec, " "))
	}
	return check
}

// needs treats a host as any other dependency: every component has a place of its own.
func needs(node protocol.Node) (all []Dependency) {
	for _, r := range node.Requirements {
		all = append(all, Dependency{Name: r.Node, NoCascade: r.NoCascade})
	}
	return all
}

// absolute resolves a path from the component's file.
func (c Component) absolute(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.dir, path)
	}
	return filepath.Abs(path)
}
