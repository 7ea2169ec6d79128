// Package container runs components as the services of a Compose project, on
// the Docker or Podman of this machine.
//
// The user's own Compose creates, starts and stops the containers, one service
// at a time, so every key means what it always did. This package only watches
// them, through the engine's socket, and runs their health checks.
package container

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Source says which services to take from a Compose file.
type Source struct {
	// File is empty if Services say everything.
	File, Dir string
	// Name, if set, replaces the name that Compose would give the project.
	Name string
	// Env is laid over this program's environment while the file is read.
	Env      map[string]string
	Services map[string]Override
}

// An Override changes a service. What it leaves at zero stays as the file has it.
type Override struct {
	Image string
	// Command replaces both the entrypoint and the command.
	Command []string
	Env     map[string]string
	// Secrets names variables whose values are given when the service starts.
	Secrets  []string
	Ports    []string
	Replicas int
}

// A Project is a Source as Compose has resolved it. It is stored, so that repairs
// do not depend on a file that is being edited, and an earlier version can come back.
type Project struct {
	Name   string `json:"name"`
	Dir    string `json:"dir"`
	Socket string `json:"socket"`
	// Document is a Compose file that needs no other and no variable.
	Document string             `json:"document"`
	Services map[string]Service `json:"services"`
}

// A Service is what must be known of one to watch it.
type Service struct {
	// Hash is Compose's digest of the service, with which it labels the containers.
	Hash     string `json:"hash"`
	Image    string `json:"image"`
	Built    bool   `json:"built,omitempty"`
	Replicas int    `json:"replicas"`
	// Shares names the networks and volumes that Compose makes for whichever service starts first.
	Shares []string `json:"shares,omitempty"`
}

// A document is a Compose file, of which all but the services is passed through.
type document struct {
	Name     string                          `yaml:"name"`
	Services map[string]map[string]yaml.Node `yaml:"services"`
	Rest     map[string]yaml.Node            `yaml:",inline"`
}

// Resolve has Compose read the source. It changes nothing.
func Resolve(ctx context.Context, source Source) (*Project, error) {
	compose, err := findCompose(ctx)
	if err != nil {
		return nil, err
	}
	socket, err := findSocket(ctx)
	if err != nil {
		return nil, err
	}
	doc, err := source.read(ctx, compose)
	if err != nil {
		return nil, err
	}
	p := &Project{Name: doc.Name, Dir: source.Dir, Socket: socket, Services: map[string]Service{}}
	kept := map[string]map[string]yaml.Node{}
	for name, override := range source.Services {
		kept[name] = map[string]yaml.Node{}
		maps.Copy(kept[name], doc.Services[name])
		override.apply(kept[name], source.Services)
	}
	doc.Services = kept
	text, err := yaml.Marshal(doc)
	if err != nil {
		return nil, err
	}
	p.Document = string(text)
	var hashes strings.Builder
	hashing := p.invocation(compose, "config", "--hash", "*")
	hashing.stdout = &hashes
	if err := hashing.run(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	for line := range strings.Lines(hashes.String()) {
		name, hash, _ := strings.Cut(strings.TrimSpace(line), " ")
		if p.Services[name], err = describe(p.Name, name, hash, kept[name]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (s Source) read(ctx context.Context, compose []string) (doc document, err error) {
	if s.File == "" {
		return document{Name: s.Name}, nil
	}
	var text strings.Builder
	reading := invocation{compose: compose, args: []string{"--file", s.File}, env: s.Env, stdout: &text}
	if s.Name != "" {
		reading.args = append(reading.args, "--project-name", s.Name)
	}
	// A service that runs as a process has no image, which the check of consistency would refuse.
	reading.args = append(reading.args, "config", "--no-consistency")
	if err := reading.run(ctx); err != nil {
		return doc, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return doc, yaml.Unmarshal([]byte(text.String()), &doc)
}

// apply also drops the service's dependencies on any that is not among the containers.
func (o Override) apply(service map[string]yaml.Node, containers map[string]Override) {
	literal := strings.NewReplacer("$", "$$").Replace
	if o.Image != "" {
		set(service, "image", literal(o.Image))
	}
	if o.Command != nil {
		var words []string
		for _, word := range o.Command {
			words = append(words, literal(word))
		}
		set(service, "entrypoint", words)
		set(service, "command", []string{})
	}
	if len(o.Env)+len(o.Secrets) > 0 {
		env := entries(service["environment"])
		for name, value := range o.Env {
			set(env, name, literal(value))
		}
		for _, name := range o.Secrets {
			set(env, name, "${"+secretPrefix+name+":-}")
		}
		set(service, "environment", env)
	}
	if o.Ports != nil {
		set(service, "ports", o.Ports)
	}
	if o.Replicas > 0 {
		deploy := entries(service["deploy"])
		set(deploy, "replicas", o.Replicas)
		set(service, "deploy", deploy)
		delete(service, "scale")
	}
	needs := entries(service["depends_on"])
	maps.DeleteFunc(needs, func(name string, _ yaml.Node) bool {
		_, isContainer := containers[name]
		return !isContainer
	})
	set(service, "depends_on", needs)
}

// secretPrefix keeps a secret's variable from having a meaning to Compose itself.
const secretPrefix = "TENURE_SECRET_"

func set[T any](mapping map[string]yaml.Node, key string, value T) {
	var node yaml.Node
	_ = node.Encode(value) // callers pass plain data, which always encodes
	mapping[key] = node
}

// entries is empty for a key that is absent.
func entries(node yaml.Node) map[string]yaml.Node {
	mapping := map[string]yaml.Node{}
	_ = node.Decode(mapping) // Compose prints these keys in their long form
	return mapping
}

func describe(project, name, hash string, keys map[string]yaml.Node) (Service, error) {
	var config struct {
		Image    string
		Scale    int
		Deploy   struct{ Replicas int }
		Networks map[string]yaml.Node
		Volumes  []struct{ Type, Source string }
	}
	var node yaml.Node
	if err := node.Encode(keys); err != nil {
		return Service{}, err
	}
	if err := node.Decode(&config); err != nil {
		return Service{}, fmt.Errorf("service %q as Compose prints it: %w", name, err)
	}
	_, built := keys["build"]
	s := Service{
		Hash: hash, Image: cmp.Or(config.Image, project+"-"+name), Built: built,
		Replicas: cmp.Or(config.Scale, config.Deploy.Replicas, 1),
	}
	for network := range config.Networks {
		s.Shares = append(s.Shares, "network "+network)
	}
	if config.Networks == nil {
		s.Shares = append(s.Shares, "network default")
	}
	for _, volume := range config.Volumes {
		if volume.Type == "volume" && volume.Source != "" {
			s.Shares = append(s.Shares, "volume "+volume.Source)
		}
	}
	slices.Sort(s.Shares)
	return s, nil
}
