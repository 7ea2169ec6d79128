package tosca

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
)

type importKey struct{ file, namespace string }

// define records the types of a file and of all it imports. The last of chain is
// the file's name, and the others led to it.
func (r *reader) define(root *yaml.Node, chain []string, namespace string) {
	for _, item := range items(yamlfile.Get(root, "imports")) {
		r.follow(item, chain, namespace)
	}
	for _, section := range []string{nodeTypes, relationshipTypes, capabilityTypes, policyTypes} {
		for name, body := range r.entries(yamlfile.Get(root, section), section) {
			r.types[typeKey{section, namespace + name.Value}] = &typeDef{name: name.Value, namespace: namespace, body: body}
		}
	}
}

func (r *reader) follow(item *yaml.Node, chain []string, namespace string) {
	locate := func(n *yaml.Node) *yaml.Node {
		return cmp.Or(r.shortForm(n, "file"), r.get(n, "url"), r.get(n, "profile"))
	}
	if locate(item) == nil && yamlfile.IsMapping(item) && len(item.Content) > 0 {
		item = item.Content[1] // TOSCA 1.0 gives each import a name
	}
	written := yamlfile.Text(locate(item))
	switch {
	case r.err != nil || yamlfile.IsNull(item):
		return
	case written == "":
		r.warn(item, "an import names no file")
		return
	case strings.Contains(written, "://") || r.get(item, "profile") != nil || r.get(item, "repository") != nil:
		r.warn(item, "import %q is not resolved: only local files are read", written)
		return
	case r.open == nil:
		r.warn(item, "import %q is not resolved: the template was not read from a file", written)
		return
	case len(chain) > yamlfile.MaxDepth:
		r.fail(item, "%w: imports nest more than %d deep", input.ErrTooLarge, yamlfile.MaxDepth)
		return
	}
	name := cleanPath(written)
	if !path.IsAbs(name) && !filepath.IsAbs(name) {
		name = path.Join(path.Dir(chain[len(chain)-1]), name)
	}
	if prefix := yamlfile.Text(cmp.Or(r.get(item, "namespace"), r.get(item, "namespace_prefix"))); prefix != "" {
		namespace += prefix + ":"
	}
	key := importKey{name, namespace}
	if r.imported[key] || slices.Contains(chain, name) {
		return
	}
	r.imported[key] = true
	file, err := r.open(name)
	if err != nil {
		r.warn(item, "import %q is not resolved: %v", written, err)
		return
	}
	document, err := r.parse(file)
	file.Close()
	if err != nil {
		r.fail(item, "%s: %w", name, err)
	} else if document.Root != nil {
		r.setOrigin(document.Root, name)
		r.reportDuplicates(document, nil)
		r.define(document.Root, append(slices.Clip(chain), name), namespace)
	}
}

func (r *reader) setOrigin(n *yaml.Node, file string) {
	if _, shared := r.origin[n]; !shared {
		r.origin[n] = file
		for _, child := range n.Content {
			r.setOrigin(child, file)
		}
	}
}
