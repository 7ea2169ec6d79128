package tosca

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

const (
	// maxWork bounds the values that inheritance, copies and functions may produce or pass over.
	maxWork     = 20_000_000
	maxWarnings = 1000
	tarMagicAt  = 257
)

var knownVersion = regexp.MustCompile(`^tosca_(simple_yaml_1_[0-3]|simple_profile_for_nfv_1_0|2_0)(_|$)`)

// opener opens a file by its slash-separated path.
type opener func(name string) (io.ReadCloser, error)

// reader holds the state of one reading. Its methods note the first error and
// carry on with empty values, so that callers check only at the end.
type reader struct {
	open opener // nil where there are no files
	main string
	// optionalByDefault is true from TOSCA 2.0, where a requirement without a range need not be met.
	optionalByDefault bool
	// origin gives the file of each value that came from an import.
	origin    map[*yaml.Node]string
	imported  map[importKey]bool
	bytesLeft int64
	types     map[typeKey]*typeDef

	inputs        map[string]*yaml.Node
	relationships map[string]*yaml.Node
	nodes         []*nodeTemplate
	byName        map[string]*nodeTemplate

	work     int
	warnings []string
	warned   map[string]bool
	err      error
}

func read(source io.Reader, name string, open opener, opts Options) (*Template, error) {
	buffered := bufio.NewReader(source)
	if !isArchive(buffered) {
		return readTemplate(buffered, name, open, opts)
	}
	name, open, files, err := openArchive(buffered)
	if err != nil {
		return nil, err
	}
	entry, err := open(name)
	if err != nil {
		return nil, fmt.Errorf("the archive's entry definitions %s: %w", name, err)
	}
	defer entry.Close()
	template, err := readTemplate(entry, name, open, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	template.Archive = files
	return template, nil
}

func readTemplate(source io.Reader, name string, open opener, opts Options) (*Template, error) {
	r := &reader{
		open: open, main: name, bytesLeft: yamlfile.MaxBytes,
		origin: map[*yaml.Node]string{}, imported: map[importKey]bool{}, types: map[typeKey]*typeDef{},
		inputs: map[string]*yaml.Node{}, relationships: map[string]*yaml.Node{},
		byName: map[string]*nodeTemplate{}, warned: map[string]bool{},
	}
	document, err := r.parse(source)
	if err != nil {
		return nil, err
	}
	root := document.Root
	topology := cmp.Or(yamlfile.Get(root, "topology_template"), yamlfile.Get(root, "service_template"))
	version := yamlfile.Get(root, "tosca_definitions_version")
	r.optionalByDefault = strings.HasPrefix(yamlfile.Text(version), "tosca_2")
	switch {
	case version == nil && topology == nil:
		return nil, fmt.Errorf("%w: it has no tosca_definitions_version", ErrNotTemplate)
	case !knownVersion.MatchString(yamlfile.Text(version)):
		r.warn(cmp.Or(version, root), "unknown tosca_definitions_version %q", yamlfile.Text(version))
	}
	templates := yamlfile.Get(r.mapping(topology, "the topology"), "node_templates")
	if templates == nil {
		r.warn(cmp.Or(topology, root), "no node_templates under topology_template or service_template")
	}
	r.reportDuplicates(document, templates)
	r.define(root, []string{name}, "")
	r.readInputs(yamlfile.Get(topology, "inputs"), opts.Inputs)
	for key, body := range yamlfile.Pairs(yamlfile.Get(topology, "relationship_templates")) {
		r.relationships[key.Value] = body
	}
	r.readNodes(templates)
	r.bindRequirements()
	r.applyPolicies(topology)
	return r.template(root)
}

func (r *reader) template(root *yaml.Node) (*Template, error) {
	t := &Template{Name: yamlfile.Text(cmp.Or(yamlfile.Get(root, "template_name"), yamlfile.Get(root, "metadata", "template_name")))}
	nodes := make([]protocol.Node, len(r.nodes))
	for i, n := range r.nodes {
		nodes[i] = n.managed
		t.Nodes = append(t.Nodes, r.describe(n))
	}
	if r.err != nil {
		return nil, r.err
	}
	var err error
	if t.Topology, err = protocol.NewTopology(nodes...); err != nil {
		return nil, err
	}
	t.Warnings = r.warnings
	return t, nil
}

// parse reads a file within what is left of the size limit.
func (r *reader) parse(source io.Reader) (*yamlfile.Document, error) {
	data, err := input.ReadAll(source, yamlfile.MaxBytes)
	if err != nil {
		return nil, err
	}
	if len(data) > tarMagicAt && bytes.HasPrefix(data[tarMagicAt:], []byte("ustar")) {
		return nil, errors.New("this is a tar archive, and a CSAR is read only as zip; unpack it, or pack it with zip")
	}
	// The minimum bounds the number of files.
	r.bytesLeft -= max(int64(len(data)), 1024)
	if r.bytesLeft < 0 {
		return nil, fmt.Errorf("%w: the limit is %d MiB with imports", input.ErrTooLarge, yamlfile.MaxBytes>>20)
	}
	return yamlfile.Parse(data)
}

func (r *reader) reportDuplicates(document *yamlfile.Document, nodeTemplates *yaml.Node) {
	for _, d := range document.Duplicates {
		if d.Mapping == nodeTemplates {
			r.fail(d.Key, "node %q is declared twice", d.Key.Value)
		}
		r.warn(d.Key, "the key %q is repeated; the last one counts", d.Key.Value)
	}
}

func (r *reader) position(at *yaml.Node) string {
	if file, imported := r.origin[at]; imported {
		return fmt.Sprintf("%s: line %d", file, at.Line)
	}
	return fmt.Sprintf("line %d", at.Line)
}

// dir returns the folder of the file that holds at.
func (r *reader) dir(at *yaml.Node) string { return path.Dir(cmp.Or(r.origin[at], r.main)) }

func (r *reader) fail(at *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %w", r.position(at), fmt.Errorf(format, args...))
	}
}

func (r *reader) warn(at *yaml.Node, format string, args ...any) {
	switch {
	case len(r.warnings) == maxWarnings:
		r.warnings = append(r.warnings, "further warnings are left out")
	case len(r.warnings) < maxWarnings:
		if warning := r.position(at) + ": " + fmt.Sprintf(format, args...); !r.warned[warning] {
			r.warned[warning] = true
			r.warnings = append(r.warnings, warning)
		}
	}
}

// spend counts work, and reports whether reading may go on.
func (r *reader) spend(at *yaml.Node, work int) bool {
	r.work += work
	if r.work > maxWork {
		r.fail(at, "%w: inheritance, copies and functions expand too far", input.ErrTooLarge)
	}
	return r.err == nil
}

// get is yamlfile.Get for mappings that many nodes may share, and so counts the search.
func (r *reader) get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if n == nil || !r.spend(n, 1+len(n.Content)/16) {
			return nil
		}
		n = yamlfile.Get(n, key)
	}
	return n
}

// mapping returns n, failing if it is present and no mapping.
func (r *reader) mapping(n *yaml.Node, what string) *yaml.Node {
	if !yamlfile.IsNull(n) && !yamlfile.IsMapping(n) {
		r.fail(n, "%s must be a mapping", what)
	}
	return n
}

// entries yields the names and bodies in a mapping, or in a list of mappings: TOSCA uses both.
func (r *reader) entries(n *yaml.Node, what string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(name, body *yaml.Node) bool) {
		for _, item := range items(n) {
			for name, body := range yamlfile.Pairs(r.mapping(item, what)) {
				if !r.spend(name, 4) || !yield(name, body) {
					return
				}
			}
		}
	}
}

// items returns the elements of a list, or a lone value as a list of one.
func items(n *yaml.Node) []*yaml.Node {
	switch {
	case yamlfile.IsNull(n):
		return nil
	case yamlfile.IsSequence(n):
		return n.Content
	}
	return []*yaml.Node{n}
}

// shortForm returns n if it is not a mapping, and otherwise its value for key.
func (r *reader) shortForm(n *yaml.Node, key string) *yaml.Node {
	if yamlfile.IsMapping(n) {
		return r.get(n, key)
	}
	return yamlfile.Get(n)
}
