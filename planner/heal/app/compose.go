package app

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/protocol/compose"
)

const extensionKey = "x-tenure"

// FromCompose takes each service's settings from its Compose keys, and then from
// its key x-tenure. It leaves out the services that are scaled to 0, and those of
// profiles that are not enabled. The error joins all that is wrong, and wraps
// ErrInvalid; the Application is then what could be read.
func FromCompose(project *compose.Project) (Application, error) {
	a := Application{Name: project.Name, project: project}
	services := map[string]*compose.Service{}
	for i := range project.Services {
		services[project.Services[i].Name] = &project.Services[i]
	}
	var problems []error
	for i := range project.Services {
		service := &project.Services[i]
		if !service.Enabled(project.Profiles) || service.Replicas == 0 {
			continue
		}
		c := fromService(project, service)
		if isExternal(project, c.Name) {
			a.Warnings = append(a.Warnings, fmt.Sprintf("line %d: %q is left out: its key provider is ignored", c.line, c.Name))
			continue
		}
		for _, err := range append(c.dependOn(project, services), c.extend(service)) {
			if err != nil {
				problems = append(problems, c.invalid(err))
			}
		}
		if service.Build && c.Location == "" && c.Program.Image == "" && len(c.Program.Command) == 0 {
			c.Location = Container
		}
		a.Warnings = slices.Concat(a.Warnings, c.ignored(c.presumedPlace()), nearMisses(service))
		a.Components = append(a.Components, c)
	}
	a.Warnings = slices.Concat(a.Warnings, unreadOverride(project.File), unknownProfiles(project))
	return a, errors.Join(problems...)
}

func unknownProfiles(project *compose.Project) (warnings []string) {
	for _, profile := range project.Profiles {
		has := func(service compose.Service) bool { return slices.Contains(service.Profiles, profile) }
		if profile != "*" && !slices.ContainsFunc(project.Services, has) {
			warnings = append(warnings, fmt.Sprintf("no service has the profile %q", profile))
		}
	}
	return warnings
}

// isExternal reports whether a plug-in of Compose provides the service.
func isExternal(project *compose.Project, service string) bool {
	return slices.Contains(project.KeysInEffect[service], "provider")
}

func fromService(project *compose.Project, service *compose.Service) Component {
	c := Component{
		Name: service.Name, StopSignal: service.StopSignal, User: service.User,
		Program: heal.Program{Command: slices.Concat(service.Entrypoint, service.Command), Image: service.Image, Env: maps.Clone(service.Environment)},
		dir:     project.Dir, line: service.Line, service: service, keys: project.KeysInEffect[service.Name],
	}
	if c.keys == nil {
		c.keys = service.Keys
	}
	if h := service.Healthcheck; h != nil {
		c.Program.Check, c.StartPeriod = probe.ComposeCheck(h.Test, h.Interval, h.Timeout, h.Retries), h.StartPeriod
	}
	// With an image it is a path within that. With only a build it may be either.
	if service.Image == "" && (!service.Build || isFolder(c.absolute(service.WorkingDir))) {
		c.WorkDir = service.WorkingDir
	}
	if service.Replicas != 1 {
		c.Replicas = service.Replicas
	}
	if len(service.Ports) > 0 {
		c.Program.Port = service.Ports[0].Target
	}
	if service.Restart == RestartNo || service.Restart == RestartOnFailure {
		c.Restart, c.MaxRestarts = service.Restart, service.MaxRestarts
	}
	if grace := service.StopGracePeriod; grace != nil {
		c.Grace = max(*grace, time.Nanosecond) // 0 would be the default
	}
	return c
}

// dependOn sets the component's needs, without the services that will not run.
func (c *Component) dependOn(project *compose.Project, services map[string]*compose.Service) (problems []error) {
	for _, name := range c.service.Missing {
		problems = append(problems, fmt.Errorf("it depends on %q, which is not a service", name))
	}
	node, _ := project.Topology.Node(c.Name)
	for _, r := range node.Requirements {
		provider := services[r.Node]
		enabled := provider.Enabled(project.Profiles)
		if !enabled && !slices.Contains(c.service.Optional, r.Node) {
			problems = append(problems, fmt.Errorf("it depends on %q, whose profile %s is not enabled", r.Node, strings.Join(provider.Profiles, " or ")))
		}
		if enabled && provider.Replicas > 0 && !isExternal(project, r.Node) {
			c.Needs = append(c.Needs, Dependency{Name: r.Node, NoCascade: r.NoCascade, Completed: slices.Contains(c.service.Awaits, r.Node)})
		}
	}
	return problems
}

func (c *Component) extend(service *compose.Service) error {
	extension := service.Extensions[extensionKey]
	if extension == nil {
		return nil
	}
	var document yaml.Node
	err := yaml.Unmarshal(extension, &document)
	if err == nil {
		err = c.settings().apply(document.Content[0])
	}
	if err != nil {
		return fmt.Errorf("x-tenure: %w", err)
	}
	return nil
}

func nearMisses(service *compose.Service) (warnings []string) {
	for _, key := range slices.Sorted(maps.Keys(service.Extensions)) {
		if key != extensionKey && levenshtein.ComputeDistance(strings.ToLower(key), extensionKey) <= 2 {
			warnings = append(warnings, fmt.Sprintf("line %d: the key %s of %q is ignored: did you mean %s?", service.Line, key, service.Name, extensionKey))
		}
	}
	return warnings
}

// unreadOverride warns of the file that Compose adds by itself when it is not given one.
func unreadOverride(file string) (warnings []string) {
	stem := strings.TrimSuffix(file, filepath.Ext(file))
	for _, override := range []string{stem + ".override.yaml", stem + ".override.yml"} {
		if _, err := os.Stat(override); file != "" && err == nil {
			warnings = append(warnings, filepath.Base(override)+` is not read: merge the two with "docker compose config"`)
		}
	}
	return warnings
}

// The Compose keys that have an effect outside a container. In one, every key is Compose's own affair.
var (
	keysEverywhere = []string{
		"command", "depends_on", "deploy.replicas", "entrypoint", "env_file", "environment", "extends",
		"healthcheck.disable", "healthcheck.interval", "healthcheck.retries", "healthcheck.start_period", "healthcheck.test",
		"healthcheck.timeout", "image", "links", "ports", "profiles", "scale",
	}
	keysOfProcesses = []string{"deploy.restart_policy.max_attempts", "stop_grace_period", "stop_signal", "user"}
)

// ignored warns of the Compose keys that do not have their full effect in a place.
func (c Component) ignored(p place) (warnings []string) {
	if c.service == nil {
		return nil
	}
	warn := func(format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf("line %d: ", c.line)+fmt.Sprintf(format, args...))
	}
	for _, key := range c.keys {
		switch {
		case c.honours(p, key):
		case key == "build" && p == inProcess:
			warn("the key build of %q is ignored, since it has a command: give it the location %s to build it", c.Name, Container)
		default:
			warn("the key %s of %q is ignored", key, c.Name)
		}
	}
	if ports := c.service.Ports; p != inContainer && len(ports) > 0 {
		if first := ports[0]; len(ports) > 1 || first.Published != "" && first.Published != strconv.Itoa(first.Target) {
			warn("of the ports of %q only %d counts, and it is not published under another number", c.Name, first.Target)
		}
	}
	return warnings
}

func (c Component) honours(p place, key string) bool {
	switch {
	case p == inContainer:
		return key != "develop" // only "compose watch" uses it
	case strings.HasPrefix(key, "x-") || strings.Contains(key, ".x-"):
		return true
	case key == "working_dir":
		return c.WorkDir != ""
	case key == "restart" || key == "deploy.restart_policy.condition":
		return c.service.Restart == "always" || c.service.Restart == "unless-stopped" || p == inProcess && c.Restart != ""
	}
	return slices.Contains(keysEverywhere, key) || p == inProcess && slices.Contains(keysOfProcesses, key)
}
