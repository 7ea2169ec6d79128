// Package compose reads Compose files into a [protocol.Topology], and says what
// each service needs to run. Parsing is compose-go's.
//
// Every service, whatever its profile, is a node with the default protocol. It
// depends on the services in depends_on, links and volumes_from, and on one that
// network_mode, ipc or pid names. A dependency does not cascade if it has
// "required: false", "restart: false", "x-cascade: false" or the condition
// service_completed_successfully.
//
// A file may be 4 MiB, hold 20,000 services, nest 100 deep, and expand through
// aliases to 250,000 values.
package compose

import (
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/protocol"
)

// ErrNotCompose is wrapped by the error for YAML that has no services.
var ErrNotCompose = errors.New("not a Compose file")

// Options adjusts reading.
type Options struct {
	// Env gives the variables to interpolate, and overrides a .env file. The process's environment is not read.
	Env map[string]string
	// Lenient accepts a file that Compose would refuse to run, such as one that lacks
	// a required variable or an included file. The reason is then a warning, the
	// topology holds the dependencies written in the file itself, and Services is nil.
	Lenient bool
}

// Project is a Compose application.
type Project struct {
	// Name is the file's name key, or else that of its folder.
	Name string
	// Dir is the absolute path of the file's folder. It is empty after [Read].
	Dir string
	// File is the file's absolute path. It is empty after [Read].
	File string
	// Env is the Options.Env with which it was read.
	Env map[string]string
	// Profiles lists the profiles that the variable COMPOSE_PROFILES enables.
	Profiles []string
	Topology *protocol.Topology
	// Services is sorted by name, as are the Topology's nodes.
	Services []Service
	// KeysInEffect lists, for each service, its keys once extends and include are
	// applied. Those within deploy and healthcheck are written as "deploy.replicas".
	KeysInEffect map[string][]string
	// Warnings say what was left out.
	Warnings []string
}

// Service is what is needed to run a service, with variables interpolated.
type Service struct {
	Name string
	// Line is 0 for a service from an included file.
	Line                int
	Image               string
	Entrypoint, Command []string
	// Environment includes the service's env_file.
	Environment map[string]string
	WorkingDir  string
	Ports       []Port
	// Build is true if the service says how to build its image.
	Build    bool
	Profiles []string
	// Restart is "no", "always", "unless-stopped" or "on-failure", from restart or
	// deploy.restart_policy. It is empty if the file has neither. Any other word is left as written.
	Restart string
	// MaxRestarts is the N of "on-failure:N". 0 is no limit.
	MaxRestarts      int
	User, StopSignal string
	// StopGracePeriod is nil if the file gives none.
	StopGracePeriod *time.Duration
	// Healthcheck is nil if there is none or it is disabled.
	Healthcheck *Healthcheck
	// Replicas comes from scale or deploy.replicas, and is 1 by default.
	Replicas int
	// Awaits lists, sorted, the services that must have ended with success before this one starts.
	Awaits []string
	// Missing lists, sorted, the required dependencies that name no service.
	Missing []string
	// Optional lists, sorted, the dependencies that have "required: false".
	Optional []string
	// Keys lists, sorted, the keys that this file sets on the service, so that a runner can say which it ignores.
	Keys []string
	// Extensions holds the service's keys that begin with "x-".
	Extensions map[string]json.RawMessage
}

// Enabled reports whether the service runs when these profiles are enabled. The profile "*" stands for all.
func (s Service) Enabled(profiles []string) bool {
	return types.ServiceConfig{Profiles: s.Profiles}.HasProfile(profiles)
}

// Port is a port on which a service listens.
type Port struct {
	Target int
	// Published is the host's port or range of ports. It may be empty.
	Published string
	HostIP    string
	Protocol  string
}

// Healthcheck tells whether a service works. What the file leaves out is zero.
type Healthcheck struct {
	// Test is "CMD" and a program's arguments, or "CMD-SHELL" and a shell command.
	Test                           []string
	Interval, Timeout, StartPeriod time.Duration
	Retries                        int
}

// Read reads a Compose file and touches no other: include, env_file, and
// extends from another file are left out with a warning.
func Read(r io.Reader, opts Options) (*Project, error) { return read(r, "", opts) }

// ReadFile reads a Compose file, the .env file beside it, and the local files that
// it includes or extends. It reads no override file and fetches no URL.
func ReadFile(path string, opts Options) (*Project, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return input.File(path, func(r io.Reader) (*Project, error) { return read(r, absolute, opts) })
}
