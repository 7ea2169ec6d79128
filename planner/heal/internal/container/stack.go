package container

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
)

// A Stack operates on a Project. It is safe for concurrent use.
type Stack struct {
	project *Project
	engine  engine

	// creating is held by a start that may make a network or a volume: two runs of Compose would both try.
	creating chan struct{}

	mu      sync.Mutex
	compose []string
	created map[string]bool // of the services' Shares
	wasUp   *bool
}

// NewStack does no I/O.
func NewStack(project *Project) *Stack {
	return &Stack{project: project, engine: newEngine(project.Socket), creating: make(chan struct{}, 1), created: map[string]bool{}}
}

// invocation gives Compose the document on its standard input.
func (p *Project) invocation(compose []string, args ...string) invocation {
	common := []string{"--file", "-", "--project-name", p.Name, "--profile", "*"}
	if _, err := os.Stat(p.Dir); err == nil {
		common = append(common, "--project-directory", p.Dir)
	}
	return invocation{
		compose: compose, args: append(common, args...), stdin: p.Document,
		env: map[string]string{"DOCKER_HOST": "unix://" + p.Socket, "DOCKER_CONTEXT": "", "COMPOSE_IGNORE_ORPHANS": "true", "COMPOSE_REMOVE_ORPHANS": "false"},
	}
}

func (s *Stack) invocation(ctx context.Context, args ...string) (_ invocation, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.compose == nil {
		s.compose, err = findCompose(ctx)
	}
	return s.project.invocation(s.compose, args...), err
}

func (s *Stack) run(ctx context.Context, args ...string) error {
	command, err := s.invocation(ctx, args...)
	if err != nil {
		return err
	}
	return command.run(ctx)
}

// up creates or starts the containers of one service.
func (s *Stack) up(ctx context.Context, service string, secrets map[string]string, flags ...string) error {
	command, err := s.invocation(ctx, slices.Concat([]string{"up", "--detach", "--no-deps"}, flags, []string{"--", service})...)
	if err != nil {
		return err
	}
	command.secrets = map[string]string{}
	for name, value := range secrets {
		command.secrets[secretPrefix+name] = value
	}
	if s.mayCreate(service) {
		select {
		case s.creating <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if s.mayCreate(service) {
			defer func() { <-s.creating }()
		} else {
			<-s.creating
		}
	}
	if err := command.run(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shared := range s.project.Services[service].Shares {
		s.created[shared] = true
	}
	return nil
}

func (s *Stack) mayCreate(service string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.project.Services[service].Shares, func(shared string) bool { return !s.created[shared] })
}

// foundUp reports whether any container of the project ran when this was first asked.
func (s *Stack) foundUp(ctx context.Context) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wasUp == nil {
		listed, err := s.engine.list(ctx, s.project.Name, "")
		if err != nil {
			return false, err
		}
		s.wasUp = new(slices.ContainsFunc(listed, func(c identified) bool { return c.State == "running" }))
	}
	return *s.wasUp, nil
}

// Build builds the services' images anew. Calling undo gives their names back to the images that had them.
func (s *Stack) Build(ctx context.Context) (undo func(context.Context) error, err error) {
	former := map[string]string{}
	undo = func(ctx context.Context) (err error) {
		for name, id := range former {
			if id != "" {
				err = errors.Join(err, s.engine.tag(ctx, id, name))
			}
		}
		return err
	}
	for _, service := range s.project.Services {
		if !service.Built {
			continue
		}
		if former[service.Image], err = s.engine.imageID(ctx, service.Image); err != nil {
			return undo, err
		}
	}
	if len(former) == 0 {
		return undo, nil
	}
	return undo, s.run(ctx, "build")
}

// Down removes the project's containers and networks. Its volumes and images stay.
func (s *Stack) Down(ctx context.Context) error { return s.run(ctx, "down") }
