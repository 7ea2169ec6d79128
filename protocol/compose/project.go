package compose

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

// project turns compose-go's model into ours.
func (r *reader) project(loaded *types.Project, runnable bool) (*Project, error) {
	lines, keys := map[string]int{}, map[string][]string{}
	for name, body := range yamlfile.Pairs(yamlfile.Get(r.root, "services")) {
		lines[name.Value] = name.Line
		for key := range yamlfile.Pairs(body) {
			keys[name.Value] = append(keys[name.Value], key.Value)
		}
		slices.Sort(keys[name.Value])
	}
	project := &Project{Name: loaded.Name, Dir: r.dir}
	var nodes []protocol.Node
	for _, name := range slices.Sorted(maps.Keys(loaded.Services)) {
		node, err := r.node(loaded, name, lines[name])
		if err == nil && runnable {
			var s Service
			s, err = service(loaded.Services[name])
			s.Line, s.Keys = lines[name], keys[name]
			s.Awaits, s.Missing = beyondTopology(loaded, name)
			project.Services = append(project.Services, s)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: service %q: %w", lines[name], name, err)
		}
		nodes = append(nodes, node)
	}
	for _, name := range slices.Sorted(maps.Keys(r.variables.unset)) {
		r.warn(0, "the variable %s is not set, and counts as empty", name)
	}
	var err error
	if project.Topology, err = protocol.NewTopology(nodes...); err != nil {
		return nil, err
	}
	project.Warnings = r.warnings
	return project, nil
}

// node reads a service's dependencies. compose-go has added the implicit ones to DependsOn.
func (r *reader) node(loaded *types.Project, name string, line int) (protocol.Node, error) {
	node := protocol.Node{Name: name}
	dependencies := loaded.Services[name].DependsOn
	for _, provider := range slices.Sorted(maps.Keys(dependencies)) {
		if _, exists := loaded.Services[provider]; !exists {
			r.warn(line, "a dependency of service %q is unbound: %q is not a service", name, provider)
			continue
		}
		dependency := dependencies[provider]
		cascades := dependency.Required && dependency.Condition != types.ServiceConditionCompletedSuccessfully
		if _, err := dependency.Extensions.Get("x-cascade", &cascades); err != nil {
			return node, fmt.Errorf("x-cascade must be true or false: %w", err)
		}
		node.Requirements = append(node.Requirements, protocol.Requirement{Name: "dependency", Node: provider, NoCascade: !cascades})
	}
	return node, nil
}

// beyondTopology returns the dependencies of a service that its node cannot express.
func beyondTopology(loaded *types.Project, name string) (awaits, missing []string) {
	dependencies := loaded.Services[name].DependsOn
	for _, provider := range slices.Sorted(maps.Keys(dependencies)) {
		switch _, exists := loaded.Services[provider]; {
		case !exists && dependencies[provider].Required:
			missing = append(missing, provider)
		case exists && dependencies[provider].Condition == types.ServiceConditionCompletedSuccessfully:
			awaits = append(awaits, provider)
		}
	}
	return awaits, missing
}

func service(config types.ServiceConfig) (Service, error) {
	s := Service{
		Name: config.Name, Image: config.Image, Entrypoint: config.Entrypoint, Command: config.Command,
		Environment: config.Environment.ToMapping(), WorkingDir: config.WorkingDir, Replicas: config.GetScale(),
		Extensions: map[string]json.RawMessage{},
	}
	for _, p := range config.Ports {
		s.Ports = append(s.Ports, Port{Target: int(p.Target), Published: p.Published, HostIP: p.HostIP, Protocol: p.Protocol})
	}
	if h := config.HealthCheck; h != nil && !h.Disable && len(h.Test) > 0 && h.Test[0] != "NONE" {
		s.Healthcheck = &Healthcheck{
			Test: h.Test, Retries: int(orZero(h.Retries)), Interval: time.Duration(orZero(h.Interval)),
			Timeout: time.Duration(orZero(h.Timeout)), StartPeriod: time.Duration(orZero(h.StartPeriod)),
		}
	}
	for key, value := range config.Extensions {
		var err error
		if s.Extensions[key], err = json.Marshal(value); err != nil {
			return s, fmt.Errorf("%s: %w", key, err)
		}
	}
	return s, nil
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
