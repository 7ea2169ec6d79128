package workflow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/tenure/tenure/internal/input"
)

// ErrUnknownFormat is wrapped by Read's error for text that is neither WfFormat nor DAX.
var ErrUnknownFormat = errors.New("neither WfFormat JSON nor Pegasus DAX")

// The limits of Read.
const (
	maxFileBytes = 128 << 20
	maxTasks     = 500_000
	maxValues    = 5_000_000
	maxXMLDepth  = 32
)

var pegasusYAML = regexp.MustCompile(`(?m)^(x-)?pegasus:`)

// Read reads a workflow in WfFormat 1.0 to 1.6 or Pegasus DAX, plain or
// compressed. A link carries the files that the parent writes and the child
// reads, at the size that the parent declares, or else the file's own entry or
// the child. [Graph.Warnings] counts what had to be assumed. It refuses more than 128 MiB of text,
// 500,000 tasks or 5,000,000 values.
func Read(r io.Reader) (*Graph, error) {
	text, err := input.ReadAll(r, maxFileBytes)
	if err != nil {
		return nil, err
	}
	var d document
	switch start := bytes.TrimSpace(text); {
	case bytes.HasPrefix(start, []byte("{")):
		err = d.readWfFormat(text)
	case bytes.HasPrefix(start, []byte("<")):
		err = d.readDAX(text)
	case pegasusYAML.Match(start):
		err = invalid("the YAML of Pegasus 5 is not read; convert a run of it to WfFormat with WfCommons")
	default:
		err = ErrUnknownFormat
	}
	if err != nil {
		return nil, err
	}
	return d.graph()
}

// ReadFile is Read on the named file.
func ReadFile(path string) (*Graph, error) { return input.File(path, Read) }

// Warnings tells what Read left out or had to assume. A graph from New has none.
func (g *Graph) Warnings() []string { return slices.Clone(g.warnings) }

func tooMany(what string, limit int) error {
	return fmt.Errorf("%w: more than %d %s", input.ErrTooLarge, limit, what)
}
