// Package yamlfile parses YAML files into trees of bounded size, with
// aliases and merge keys already applied, so that readers can walk them freely.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
)

// The limits on a file.
const (
	MaxBytes = 4 << 20
	// MaxValues, MaxText and MaxDepth apply with aliases expanded.
	MaxValues = 1_000_000
	MaxText   = 4 * MaxBytes
	MaxDepth  = 100
)

// Document is a parsed file.
type Document struct {
	// Root is nil for an empty file. A value that had aliases is shared, not copied.
	Root *yaml.Node
	// Values counts the keys and values, with aliases expanded.
	Values int
	// Duplicates lists the keys that repeat an earlier key of their mapping. Root has the last value.
	Duplicates []Duplicate
}

// Duplicate is a repeated key.
type Duplicate struct{ Mapping, Key *yaml.Node }

// Parse reads one YAML document, and expands it.
func Parse(data []byte) (*Document, error) {
	root, err := Root(data)
	if err != nil {
		return nil, err
	}
	e := expander{Document{Root: root}, map[*yaml.Node]extent{}}
	if root == nil {
		return &e.Document, nil
	}
	size, err := e.expand(&e.Root)
	if err != nil {
		return nil, err
	}
	e.Values = size.values
	return &e.Document, nil
}

// Root reads one YAML document as it is written. It returns nil for an empty file.
func Root(data []byte) (root *yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, withLikelyCause(err, data)
		case len(document.Content) == 0 || IsNull(document.Content[0]):
			continue
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document begins; keep one to a file", document.Line)
		}
		root = document.Content[0]
	}
}

// withLikelyCause names what copying from a page or an editor leaves behind, which the parser's message does not.
func withLikelyCause(err error, data []byte) error {
	number := 0
	for line := range strings.Lines(string(data)) {
		number++
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && strings.TrimSpace(line) != "":
			return fmt.Errorf("%w (line %d is indented with a tab)", err, number)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%w (line %d has a no-break space)", err, number)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w (line %d is a Markdown fence)", err, number)
		}
	}
	return err
}

type extent struct{ values, text, depth int }

type expander struct {
	Document
	extents map[*yaml.Node]extent // of the anchors whose end has been reached
}

// expand replaces the aliases at and below a place in the tree, and measures the result.
func (e *expander) expand(place **yaml.Node) (extent, error) {
	n := *place
	if n.Kind == yaml.AliasNode {
		size, closed := e.extents[n.Alias]
		if !closed {
			return size, fmt.Errorf("line %d: the alias *%s lies within its own anchor", n.Line, n.Value)
		}
		*place = n.Alias
		return size, nil
	}
	size := extent{values: 1, text: len(n.Value)}
	for i := range n.Content {
		child, err := e.expand(&n.Content[i])
		if err != nil {
			return size, err
		}
		size = extent{size.values + child.values, size.text + child.text, max(size.depth, child.depth+1)}
		switch {
		case size.depth > MaxDepth:
			return size, fmt.Errorf("line %d: %w: nested more than %d deep", n.Line, input.ErrTooLarge, MaxDepth)
		case size.values > MaxValues || size.text > MaxText:
			return size, fmt.Errorf("line %d: %w: with aliases expanded, the limits are %d values and %d MiB", n.Line, input.ErrTooLarge, MaxValues, MaxText>>20)
		}
	}
	if n.Anchor != "" {
		n.Anchor, e.extents[n] = "", size
	}
	if n.Kind == yaml.MappingNode {
		return size, e.merge(n)
	}
	return size, nil
}

// merge applies a mapping's merge keys and removes its duplicates.
func (e *expander) merge(mapping *yaml.Node) error {
	var content, bases []*yaml.Node
	position := map[string]int{}
	add := func(key, value *yaml.Node) {
		position[key.Value] = len(content)
		content = append(content, key, value)
	}
	for key, value := range Pairs(mapping) {
		switch at, repeated := position[key.Value]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		case key.Tag == "!!merge":
			bases = append(bases, value)
		case repeated && key.Kind == yaml.ScalarNode:
			e.Duplicates = append(e.Duplicates, Duplicate{mapping, key})
			content[at+1] = value
		default:
			add(key, value)
		}
	}
	for _, base := range bases {
		if base.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << can merge only mappings", mapping.Line)
		}
		for key, value := range Pairs(base) {
			if _, overridden := position[key.Value]; !overridden {
				add(key, value)
			}
		}
	}
	mapping.Content = content
	return nil
}

// Pairs yields a mapping's keys and values, and nothing for any other node or nil.
func Pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; IsMapping(n) && i+1 < len(n.Content) && yield(n.Content[i], n.Content[i+1]); {
			i += 2
		}
	}
}

// Get follows keys through nested mappings. It returns nil for what is absent or null.
func Get(n *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 && !IsNull(n) {
		return n
	}
	for key, value := range Pairs(n) {
		if key.Value == keys[0] {
			return Get(value, keys[1:]...)
		}
	}
	return nil
}

// Text returns a scalar as written, and "" for any other node or nil.
func Text(n *yaml.Node) string {
	if IsNull(n) || n.Kind != yaml.ScalarNode {
		return ""
	}
	return n.Value
}

// IsMapping reports whether n, which may be nil, is a mapping.
func IsMapping(n *yaml.Node) bool { return n != nil && n.Kind == yaml.MappingNode }

// IsSequence reports whether n, which may be nil, is a sequence.
func IsSequence(n *yaml.Node) bool { return n != nil && n.Kind == yaml.SequenceNode }

// IsNull reports whether n is nil or YAML's null.
func IsNull(n *yaml.Node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
