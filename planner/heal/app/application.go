// Package app runs whole applications: it reads what each component is and
// where it runs from a TOSCA or Compose file, gives each its Controller, and
// keeps a folder from which a later program can inspect the application or take
// it down. It is what "tenure app up" does. docs/app-running.md describes the files.
package app

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

// ErrInvalid is wrapped by the error for an application that cannot run as described.
var ErrInvalid = errors.New("invalid application")

// Process is the location of a component that runs as a process on this machine.
const Process = "process"

// An Application is a set of components with the default protocol.
type Application struct {
	Name       string      `json:"name"`
	Components []Component `json:"components"`
	// File is the absolute path of the file that describes it, if any; see Manager.CheckFile.
	File string `json:"file,omitempty"`
	// Warnings say what of its file is ignored.
	Warnings []string `json:"-"`
}

// A Component is a program, its place and its dependencies.
type Component struct {
	Name    string       `json:"name"`
	Needs   []Dependency `json:"needs,omitempty"`
	Program heal.Program `json:"program"`
	// Location is Process, which is the default, the URL of a drivers.Provider
	// or a Platform, or a name that Options.Locations maps to one of these.
	Location string `json:"location,omitempty"`
	// Timeout bounds each operation. The default is 1m for a process and 10m elsewhere.
	Timeout time.Duration `json:"timeout,omitempty"`

	// The fields below are those of the Options of packages process, instance
	// and kube. A location ignores the ones that it does not have.

	WorkDir      string            `json:"work_dir,omitempty"`
	Grace        time.Duration     `json:"grace,omitempty"`
	Resources    drivers.Resources `json:"resources,omitzero"`
	OnDemand     bool              `json:"on_demand,omitempty"`
	Replicas     int               `json:"replicas,omitempty"`
	LoadBalancer bool              `json:"load_balancer,omitempty"`

	// dir is the folder of the component's file, where a process runs by default.
	dir  string
	line int
}

// A Dependency is a component that must run before another starts.
type Dependency struct {
	Name string `json:"name"`
	// NoCascade leaves the dependent running while this component is down.
	NoCascade bool `json:"no_cascade,omitempty"`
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
	for i, c := range a.Components {
		nodes[i].Name = c.Name
		for _, need := range c.Needs {
			nodes[i].Requirements = append(nodes[i].Requirements, protocol.Requirement{Node: need.Name, NoCascade: need.NoCascade})
		}
		if err := distinctVariables(c); err != nil {
			return nil, c.invalid(err)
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
