// Package tosca reads TOSCA service templates (Simple Profile 1.0 to 1.3, and 2.0)
// and CSAR archives into a [protocol.Topology], and says what each node needs to run.
//
// It reads what management needs and is no TOSCA validator: unknown types and
// undeclared properties are accepted, and a requirement is bound only if it names
// a node. It never fetches a URL. An import that it cannot resolve, or a
// requirement that it cannot bind, is a warning.
//
// A template and its imports may total 4 MiB, nest 100 deep, and expand through
// aliases, inheritance and functions to a few million values. An archive may be 64 MiB.
package tosca

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

// ErrNotTemplate is wrapped by the error for YAML that has no TOSCA version and no topology.
var ErrNotTemplate = errors.New("not a TOSCA template")

// Options adjusts reading.
type Options struct {
	// Inputs gives the template's inputs, in place of their defaults. A value is
	// text for an input of type string, and YAML otherwise. An undeclared name is an error.
	Inputs map[string]string
}

// Template is a service template.
type Template struct {
	// Name is the template_name, at the top level or under metadata. It may be empty.
	Name     string
	Topology *protocol.Topology
	// Nodes is in the order of the file, as are the Topology's.
	Nodes []Node
	// Archive holds the files of a CSAR, as an Operation's Dir names them. It is nil for any other template.
	Archive fs.FS
	// Warnings say, with their line, what was left out.
	Warnings []string
}

// Node is a node template, with what it inherits from its type.
type Node struct {
	Name string
	Line int
	Type string
	// Ancestors lists the types that Type derives from, nearest first, as far as the files declare them.
	Ancestors  []string
	Properties map[string]Value
	// Attributes holds those to which the template gives a value.
	Attributes map[string]Value
	// Artifacts maps their names to their files, each after the folder of the file that names it.
	Artifacts map[string]string
	// Operations holds those that have an implementation.
	Operations []Operation
	// Location comes from the last location policy that targets the node.
	Location Value
}

// Operation is an operation of one of a node's interfaces.
type Operation struct {
	// Interface is "Standard" for the normative life cycle, under any of its names.
	Interface, Name string
	// Implementation is the primary artifact's file, as written.
	Implementation string
	// Dir is the folder of the file that names the implementation: a path on disk
	// after [ReadFile], or within the archive for a CSAR.
	Dir string
	// Inputs includes those of the whole interface.
	Inputs map[string]Value
}

// Value is a piece of a template, with get_input, get_property and concat
// evaluated where their arguments are known. Other functions stay as written.
type Value struct{ node *yaml.Node }

// IsZero reports whether the value is absent or null.
func (v Value) IsZero() bool { return yamlfile.IsNull(v.node) }

// String returns a scalar as written, and "" for a list or mapping.
func (v Value) String() string { return yamlfile.Text(v.node) }

// Line returns the value's line in the file that gives it, or 0.
func (v Value) Line() int {
	if v.node == nil {
		return 0
	}
	return v.node.Line
}

// Decode stores the value in target as package go.yaml.in/yaml/v3 would. A zero Value leaves target alone.
func (v Value) Decode(target any) error {
	if v.IsZero() {
		return nil
	}
	return v.node.Decode(target)
}

// Read reads a template or a CSAR archive. It touches no file, so it is safe for
// templates from strangers: imports resolve only within an archive.
func Read(r io.Reader, opts Options) (*Template, error) {
	return read(r, "", nil, opts)
}

// ReadFile reads a template, with the local files that it imports, or a CSAR archive.
func ReadFile(path string, opts Options) (*Template, error) {
	return input.File(path, func(r io.Reader) (*Template, error) {
		return read(r, filepath.ToSlash(path), openRegular, opts)
	})
}

// openRegular refuses pipes and devices, on which reading could wait for ever.
func openRegular(name string) (io.ReadCloser, error) {
	name = filepath.FromSlash(name)
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("no such file")
	}
	return os.Open(name)
}
