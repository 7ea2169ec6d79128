package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/container"
	"github.com/tenure/tenure/planner/heal/internal/label"
)

// defaultContainerPort is that of a container that no Compose file describes.
const defaultContainerPort = 8080

// resolveContainers has Compose read the components that are containers. It returns nil if there are none.
func (a Application) resolveContainers(ctx context.Context) (*container.Project, error) {
	source := container.Source{Name: label.For(a.Name), Services: map[string]container.Override{}}
	components := a.byName()
	for _, c := range a.Components {
		switch {
		case c.Location != Container:
			continue
		case c.service == nil:
			source.Services[c.Name] = c.asService(components)
		case a.project == nil || a.project.File == "":
			return nil, c.invalid(errors.New("Compose runs it, so its application must be read from a file")) //nolint:staticcheck // a name
		default:
			source.Services[c.Name] = c.changes()
			source.File, source.Env = a.project.File, a.project.Env
		}
		source.Dir = c.absolute("")
	}
	if len(source.Services) == 0 {
		return nil, nil
	}
	if source.File != "" && a.Name == a.project.Name {
		source.Name = "" // under the name that Compose gives it, a stack that is up is adopted
	}
	project, err := container.Resolve(ctx, source)
	if errors.Is(err, container.ErrRefused) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return project, err
}

// changes returns what x-tenure, or the caller, has changed of a Compose service.
func (c Component) changes() container.Override {
	o := container.Override{Env: maps.Clone(c.Program.Env), Secrets: slices.Sorted(maps.Keys(c.Program.Secrets))}
	maps.DeleteFunc(o.Env, func(name, value string) bool {
		written, has := c.service.Environment[name]
		return has && written == value
	})
	if c.Program.Image != c.service.Image {
		o.Image = c.Program.Image
	}
	if !slices.Equal(c.Program.Command, slices.Concat(c.service.Entrypoint, c.service.Command)) {
		o.Command = c.Program.Command
	}
	if max(c.Replicas, 1) != c.service.Replicas {
		o.Replicas = max(c.Replicas, 1)
	}
	return o
}

// asService describes a component that has no Compose file. It gets the variables of the dependencies that are containers too.
func (c Component) asService(components map[string]Component) container.Override {
	addresses := heal.Addresses{}
	for _, need := range c.Needs {
		if provider := components[need.Name]; provider.Location == Container {
			addresses[need.Name] = net.JoinHostPort(need.Name, strconv.Itoa(provider.containerPort()))
		}
	}
	program, published := c.Program.Bind(c.containerPort(), addresses), ""
	if c.Program.Port != 0 && c.Replicas <= 1 {
		published = strconv.Itoa(c.Program.Port)
	}
	return container.Override{
		Image: program.Image, Command: program.Command, Env: program.Env, Secrets: slices.Sorted(maps.Keys(program.Secrets)),
		Ports: []string{fmt.Sprintf("127.0.0.1:%s:%d", published, program.Port)}, Replicas: c.Replicas,
	}
}

func (c Component) containerPort() int {
	if c.service != nil {
		return c.Program.Port
	}
	return cmp.Or(c.Program.Port, defaultContainerPort)
}

// bindContainers stores what asService has chosen, which a component that is read back could not tell.
func (a Application) bindContainers() {
	for i := range a.Components {
		if c := &a.Components[i]; c.Location == Container && c.service == nil {
			c.Program.Port = c.containerPort()
			c.Program.Check = c.Program.Bind(c.Program.Port, nil).Check
		}
	}
}

// build builds the images of the containers anew. Calling undo brings the former ones back, also after an error.
func (m manifest) build(ctx context.Context) (undo func(context.Context) error, err error) {
	if m.Containers == nil {
		return func(context.Context) error { return nil }, nil
	}
	return container.NewStack(m.Containers).Build(ctx)
}
