// Package app runs whole applications: it reads what each component is and
// where it runs from a TOSCA or Compose file, gives each its Controller, and
// keeps a folder from which a later program can inspect the application or take
// it down. It is what "tenure app up" does. docs/app-running.md describes the files.
package app

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/compose"
)

// ErrInvalid is wrapped by the error for an application that cannot run as described.
var ErrInvalid = errors.New("invalid application")

// The locations on this machine.
const (
	// Process is the location of a component that runs as a process.
	Process = "process"
	// Container is that of one that the user's Docker Compose runs, on Docker or Podman.
	Container = "container"
)

// The restart policies other than the default, which is to repair a program however it ends.
const (
	// RestartNo makes a step: a program that runs once, whatever its outcome.
	RestartNo = "no"
	// RestartOnFailure lets a program end with success.
	RestartOnFailure = "on-failure"
)

// An Application is a set of components.
type Application struct {
	Name       string      `json:"name"`
	Components []Component `json:"components"`
	// File is the absolute path of the file that describes it, if any; see Manager.CheckFile.
	File string `json:"file,omitempty"`
	// Warnings say what of its file is ignored.
	Warnings []string `json:"-"`

	project *compose.Project // if it came from a Compose file
	archive fs.FS            // if it came from a CSAR
}

// A Component is a program, its place and its dependencies.
type Component struct {
	Name    string       `json:"name"`
	Needs   []Dependency `json:"needs,omitempty"`
	Program heal.Program `json:"program"`
	// Location is Process, Container, the URL of a drivers.Provider or a Platform,
	// or a name that Options.Locations maps to one of these. The default is Process,
	// or Container for a program with an image unless Process is mapped.
	Location string `json:"location,omitempty"`
	// Timeout bounds each operation. The default is 1m for a process and 10m
	// elsewhere, and more where a check, StartPeriod, Grace or a step needs it.
	Timeout time.Duration `json:"timeout,omitempty"`
	// StartPeriod is further time in which the program may fail its check after a start.
	StartPeriod time.Duration `json:"start_period,omitempty"`
	// Restart is empty, RestartNo or RestartOnFailure. Only processes and containers take the last two.
	Restart string `json:"restart,omitempty"`
	// MaxRestarts limits RestartOnFailure. 0 leaves that to the supervisor.
	MaxRestarts int `json:"max_restarts,omitempty"`

	// Protocol is nil for the default one. The program, if any, runs in the running state.
	Protocol *protocol.Protocol `json:"protocol,omitempty"`
	// Scripts implement the operations of Protocol or, for the default one, create,
	// configure, start, stop and delete. If it is not nil, the component needs no program.
	Scripts map[string]Script `json:"scripts,omitempty"`

	// The fields below are those of the Options of packages process, instance
	// and kube. A location ignores the ones that it does not have.

	WorkDir      string            `json:"work_dir,omitempty"`
	Grace        time.Duration     `json:"grace,omitempty"`
	StopSignal   string            `json:"stop_signal,omitempty"`
	User         string            `json:"user,omitempty"`
	Resources    drivers.Resources `json:"resources,omitzero"`
	OnDemand     bool              `json:"on_demand,omitempty"`
	Replicas     int               `json:"replicas,omitempty"`
	LoadBalancer bool              `json:"load_balancer,omitempty"`

	// dir is the folder of the component's file, where a process runs by default.
	dir  string
	line int
	// service and keys are set if it came from a Compose file.
	service *compose.Service
	keys    []string
}

// A Script implements an operation. Relative paths start at the component's file.
type Script struct {
	File string `json:"file"`
	// Inputs are variables, in which $(NAME) is replaced as in a program's.
	Inputs map[string]string `json:"inputs,omitempty"`
	// Artifacts maps variables to files. Each gets its file's path where the script runs.
	Artifacts map[string]string `json:"artifacts,omitempty"`
}

// A Dependency is a component that must run before another starts.
type Dependency struct {
	Name string `json:"name"`
	// NoCascade leaves the dependent running while this component is down.
	NoCascade bool `json:"no_cascade,omitempty"`
	// Completed makes this component a step, which must end with success before the dependent starts.
	Completed bool `json:"completed,omitempty"`

	// The fields below are those of protocol.Requirement. A component without a program runs its scripts where its Host runs.

	Requirement string `json:"requirement,omitempty"`
	Capability  string `json:"capability,omitempty"`
	Host        bool   `json:"host,omitempty"`
}

// scripted reports whether the component has no program.
func (c Component) scripted() bool {
	return len(c.Program.Command) == 0 && c.Program.Image == "" && c.Location != Container
}

// host is empty if the component has none.
func (c Component) host() string {
	if i := slices.IndexFunc(c.Needs, func(need Dependency) bool { return need.Host }); i >= 0 {
		return c.Needs[i].Name
	}
	return ""
}

// absolute resolves a path from the component's file.
func (c Component) absolute(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.dir, path)
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (a Application) byName() map[string]Component {
	components := make(map[string]Component, len(a.Components))
	for _, c := range a.Components {
		components[c.Name] = c
	}
	return components
}

// dependents holds, for each component that has any, whether one of them waits for it to complete.
func (a Application) dependents() (awaited map[string]bool) {
	awaited = map[string]bool{}
	for _, c := range a.Components {
		for _, need := range c.Needs {
			awaited[need.Name] = awaited[need.Name] || need.Completed
		}
	}
	return awaited
}

// invalid blames the component, and its line if it came from a file.
func (c Component) invalid(err error) error {
	place := ""
	if c.line > 0 {
		place = fmt.Sprintf("line %d: ", c.line)
	}
	return fmt.Errorf("%w: %scomponent %q: %w", ErrInvalid, place, c.Name, err)
}

func (a Application) topology() (*protocol.Topology, error) {
	if a.Name == "" || len(a.Components) == 0 {
		return nil, fmt.Errorf("%w: it needs a name and at least one component", ErrInvalid)
	}
	nodes := make([]protocol.Node, len(a.Components))
	awaited := a.dependents()
	for i, c := range a.Components {
		nodes[i].Name, nodes[i].Protocol = c.Name, c.Protocol
		for _, need := range c.Needs {
			// A step that has completed has nothing to lose.
			noCascade := need.NoCascade || !need.Host && (need.Completed || awaited[c.Name])
			nodes[i].Requirements = append(nodes[i].Requirements, protocol.Requirement{
				Name: need.Requirement, Node: need.Name, Capability: need.Capability, Host: need.Host, NoCascade: noCascade,
			})
		}
	}
	topology, err := protocol.NewTopology(nodes...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if cycle := topology.Cycle(); cycle != nil {
		return nil, fmt.Errorf("%w: its components wait for each other: %s", ErrInvalid, strings.Join(cycle, " -> "))
	}
	return topology, nil
}

// distinctVariables refuses dependencies such as a-b and a_b, whose addresses would share a variable.
func distinctVariables(c Component) error {
	owners := map[string]string{}
	for _, need := range c.Needs {
		for variable := range (heal.Program{}).Bind(0, heal.Addresses{need.Name: ""}).Env {
			if owner, taken := owners[variable]; taken && owner != need.Name && variable != "PORT" {
				return fmt.Errorf("its dependencies %q and %q would both set %s", owner, need.Name, variable)
			}
			owners[variable] = need.Name
		}
	}
	return nil
}
