package compose

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/mattn/go-shellwords"
	"go.yaml.in/yaml/v3"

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
		r.warnOfShellSyntax(name.Value, body)
	}
	project := &Project{Name: loaded.Name, Dir: r.dir, Profiles: r.variables.profiles(), KeysInEffect: map[string][]string{}}
	var nodes []protocol.Node
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(loaded.Services)) {
		node, err := r.node(loaded, name, lines[name])
		if err == nil && runnable {
			var s Service
			s, err = service(loaded.Services[name])
			s.Line, s.Keys = lines[name], keys[name]
			s.Awaits, s.Missing, s.Optional = beyondTopology(loaded, name)
			project.Services = append(project.Services, s)
			project.KeysInEffect[name] = r.written[name].keys
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: service %q: %w", lines[name], name, err))
		}
		nodes = append(nodes, node)
	}
	if problems != nil {
		return nil, errors.Join(problems...)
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

// warnOfShellSyntax points out a command that Compose ends at an operator such as && or >.
func (r *reader) warnOfShellSyntax(service string, body *yaml.Node) {
	for _, key := range []string{"entrypoint", "command"} {
		text := yamlfile.Get(body, key)
		if text == nil || text.Kind != yaml.ScalarNode {
			continue
		}
		parser := shellwords.NewParser()
		if _, err := parser.Parse(text.Value); err == nil && parser.Position >= 0 {
			r.warn(text.Line, "the %s of service %q is not given to a shell, so it ends at its first ; & | < or >; use sh -c '...'", key, service)
		}
	}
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
		cascades := dependency.Required && dependency.Condition != types.ServiceConditionCompletedSuccessfully &&
			!r.declinesRestart(loaded.Services[name], provider)
		if _, err := dependency.Extensions.Get("x-cascade", &cascades); err != nil {
			return node, fmt.Errorf("x-cascade must be true or false: %w", err)
		}
		node.Requirements = append(node.Requirements, protocol.Requirement{Name: "dependency", Node: provider, NoCascade: !cascades})
	}
	return node, nil
}

// declinesRestart reports whether a service's dependency says "restart: false".
func (r *reader) declinesRestart(service types.ServiceConfig, provider string) bool {
	if service.DependsOn[provider].Restart || !slices.Contains(r.written[service.Name].restarts, provider) {
		return false
	}
	// compose-go itself writes it into a dependency that volumes_from implies.
	implied := slices.ContainsFunc(service.VolumesFrom, func(source string) bool { return strings.Split(source, ":")[0] == provider })
	return !implied || yamlfile.Get(r.root, "services", service.Name, "depends_on", provider, "restart") != nil
}

// beyondTopology returns the dependencies of a service that its node cannot express.
func beyondTopology(loaded *types.Project, name string) (awaits, missing, optional []string) {
	dependencies := loaded.Services[name].DependsOn
	for _, provider := range slices.Sorted(maps.Keys(dependencies)) {
		switch _, exists := loaded.Services[provider]; {
		case !exists && dependencies[provider].Required:
			missing = append(missing, provider)
		case exists && dependencies[provider].Condition == types.ServiceConditionCompletedSuccessfully:
			awaits = append(awaits, provider)
		}
		if !dependencies[provider].Required {
			optional = append(optional, provider)
		}
	}
	return awaits, missing, optional
}

func service(config types.ServiceConfig) (Service, error) {
	s := Service{
		Name: config.Name, Image: config.Image, Entrypoint: config.Entrypoint, Command: config.Command,
		Environment: config.Environment.ToMapping(), WorkingDir: config.WorkingDir, Replicas: config.GetScale(),
		Build: config.Build != nil, Profiles: config.Profiles, User: config.User, StopSignal: config.StopSignal,
		StopGracePeriod: (*time.Duration)(config.StopGracePeriod), Extensions: map[string]json.RawMessage{},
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
	s.Restart, s.MaxRestarts = restartPolicy(config)
	return s, nil
}

// restartPolicy lets deploy.restart_policy override restart, as Compose does.
func restartPolicy(config types.ServiceConfig) (policy string, limit int) {
	written := config.Restart
	if config.Deploy != nil && config.Deploy.RestartPolicy != nil {
		deployed := config.Deploy.RestartPolicy
		written = fmt.Sprintf("%s:%d", cmp.Or(deployed.Condition, "any"), orZero(deployed.MaxAttempts))
	}
	policy, count, _ := strings.Cut(written, ":")
	limit, _ = strconv.Atoi(count) // none is no limit
	return cmp.Or(map[string]string{"none": "no", "any": "always"}[policy], policy), max(limit, 0)
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
