package app

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/planner/heal/internal/container"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/planner/heal/process"
)

// A manifest is an application with its locations and paths resolved. It is
// stored before anything is started, so that everything can be found again.
type manifest struct {
	Format int `json:"format"`
	Application
	// Bucket is empty for the one in the application's folder.
	Bucket string `json:"bucket,omitempty"`
	// Containers is nil if no component is one.
	Containers *container.Project `json:"containers,omitempty"`
	// ScriptDigests holds, by path, the content of the scripts as deployed, so that an edit is a new version.
	ScriptDigests map[string]string `json:"script_digests,omitempty"`
}

// A place is a kind of location.
type place int

const (
	inProcess place = iota
	inContainer
	elsewhere // on an instance or a Platform
)

func placeOf(location string) place {
	switch location {
	case Process:
		return inProcess
	case Container:
		return inContainer
	}
	return elsewhere
}

// location applies the default and the mapping.
func (c Component) location(mapped map[string]string) string {
	location := cmp.Or(c.Location, Process)
	if c.Location == "" && c.Program.Image != "" && mapped[Process] == "" {
		location = Container
	}
	return cmp.Or(mapped[location], location)
}

// presumedPlace is where the component runs if no location is mapped.
func (c Component) presumedPlace() place { return placeOf(c.location(nil)) }

func (m *Manager) onInstance(c Component) bool {
	scheme, _, _ := strings.Cut(c.Location, ":")
	return placeOf(c.Location) == elsewhere && m.opts.Platforms[scheme] == nil
}

// resolve finds all that is wrong with an application, as far as that shows without
// asking an engine, a cloud or a cluster. The result's Warnings fit the mapped locations.
func (m *Manager) resolve(a Application, files string) (manifest, error) {
	a.Components, a.Warnings = slices.Clone(a.Components), slices.Clone(a.Warnings)
	awaited := a.dependents()
	var problems []error
	for i := range a.Components {
		c := &a.Components[i]
		presumed, written := c.presumedPlace(), *c
		c.Location = c.location(m.opts.Locations)
		if actual := placeOf(c.Location); actual != presumed {
			stale := written.ignored(presumed)
			a.Warnings = slices.DeleteFunc(a.Warnings, func(warning string) bool { return slices.Contains(stale, warning) })
			a.Warnings = append(a.Warnings, written.ignored(actual)...)
		}
		if files != "" {
			c.dir = files
		}
		a.Warnings = append(a.Warnings, c.adapt()...)
		for _, err := range slices.Concat(m.check(c, awaited[c.Name]), c.findScripts()) {
			problems = append(problems, c.invalid(err))
		}
	}
	_, err := a.topology()
	if err == nil {
		err = m.placeScripts(&a)
	}
	problems = append(problems, err, a.checkPorts())
	return manifest{Format: record.Format, Application: a, Bucket: m.opts.Bucket}, errors.Join(problems...)
}

// adapt fits a Compose service's settings to a place that is no container, and warns of what it drops.
func (c *Component) adapt() (warnings []string) {
	if c.service == nil || c.Location == Container {
		return nil
	}
	if c.Location != Process {
		c.Restart = "" // Component.ignored has said so
		return nil
	}
	if ports := c.service.Ports; c.Replicas > 1 && len(ports) > 0 && ports[0].Target == c.Program.Port && ports[0].Published == "" {
		c.Program.Port = 0 // Compose would choose one for each replica too
	}
	if _, err := process.New(anyProgram, "", process.Options{User: c.User}); err != nil && (os.Geteuid() != 0 || c.service.Build) {
		c.User = ""
		return []string{fmt.Sprintf("line %d: the key user of %q is ignored: %v", c.line, c.Name, err)}
	}
	return nil
}

// check also makes the component's folder absolute.
func (m *Manager) check(c *Component, awaited bool) (problems []error) {
	note := func(err error) {
		if err != nil {
			problems = append(problems, err)
		}
	}
	where := placeOf(c.Location)
	if _, err := url.Parse(c.Location); where == elsewhere && (err != nil || !strings.Contains(c.Location, "://")) {
		return []error{fmt.Errorf("its location %q is not %q, %q or a URL, and has not been mapped to one", c.Location, Process, Container)}
	}
	if c.Restart != "" && c.Restart != RestartNo && c.Restart != RestartOnFailure {
		note(fmt.Errorf("its restart policy %q is neither %q nor %q", c.Restart, RestartNo, RestartOnFailure))
	}
	if (awaited || c.Restart != "") && (where == elsewhere || c.scripted() || c.Protocol != nil) {
		note(errors.New("it is a step that runs to completion, which only a process or a container can be"))
	}
	if where == inContainer {
		return append(problems, c.checkContainer()...)
	}
	note(distinctVariables(*c))
	if c.WorkDir != "" || where == inProcess && !c.scripted() {
		c.WorkDir = c.absolute(c.WorkDir)
		if !isFolder(c.WorkDir) {
			note(fmt.Errorf("there is no folder %s", c.WorkDir))
		}
	}
	if c.Replicas > 1 && (m.onInstance(*c) || c.scripted()) {
		note(errors.New("only a process, a container or a Deployment has replicas"))
	}
	if c.Replicas > maxProcesses && where == inProcess {
		note(fmt.Errorf("a process has at most %d replicas", maxProcesses))
	}
	switch program := c.Program; {
	case c.scripted() && c.Scripts != nil:
		program.Command = anyProgram.Command
		note(program.Validate())
		if program.Port == 0 && (program.Check.TCP || program.Check.HTTP != "") {
			note(errors.New("its check needs the property port"))
		}
	case c.service != nil && len(program.Command) > 0 && strings.HasPrefix(program.Command[0], "-"):
		note(errors.New("its command replaces the image's entrypoint, so it must name a program, or entrypoint must"))
	case where == inProcess:
		_, err := process.New(program, "", c.processOptions(false))
		note(err)
	default:
		note(program.Validate())
	}
	return problems
}

func (c Component) checkContainer() (problems []error) {
	if c.Program.Image == "" && (c.service == nil || !c.service.Build) {
		problems = append(problems, errors.New("a container needs an image or a build"))
	}
	program := c.Program
	program.Command, program.Env = anyProgram.Command, nil // a container's PORT is its own affair
	if err := program.Validate(); err != nil {
		problems = append(problems, err)
	}
	if c.service != nil && program.Port == 0 && (program.Check.TCP || program.Check.HTTP != "") {
		problems = append(problems, errors.New("its check needs a port"))
	}
	return problems
}

// checkPorts refuses processes that would listen on one port.
func (a Application) checkPorts() error {
	owners := map[int]string{}
	var problems []error
	for _, c := range a.Components {
		port := c.Program.Port
		switch owner, taken := owners[port]; {
		case c.Location != Process || c.scripted() || port == 0:
		case c.Replicas > 1:
			problems = append(problems, c.invalid(fmt.Errorf("its %d replicas cannot all listen on port %d", c.Replicas, port)))
		case taken:
			problems = append(problems, c.invalid(fmt.Errorf("%q listens on port %d too", owner, port)))
		default:
			owners[port] = c.Name
		}
	}
	return errors.Join(problems...)
}

// fixedPorts lists the ports of this machine that the file assigns.
func (a Application) fixedPorts() []int {
	fixed := map[int]bool{}
	for _, c := range a.Components {
		if c.Location == Process || c.Location == Container && c.service == nil {
			fixed[c.Program.Port] = true
		} else if c.Location == Container {
			for _, port := range c.service.Ports {
				published, _ := strconv.Atoi(port.Published)
				fixed[published] = true
			}
		}
	}
	delete(fixed, 0)
	return slices.Collect(maps.Keys(fixed))
}
