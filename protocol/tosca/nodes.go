package tosca

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/yamlfile"
	"github.com/tenure/tenure/protocol"
)

// nodeTemplate is a node while it is being read.
type nodeTemplate struct {
	key, body  *yaml.Node
	lineage    lineage
	properties map[string]*yaml.Node // not yet evaluated
	location   *yaml.Node
	managed    protocol.Node
	// stack leads to a node that stands for all that are joined to this one by hosting.
	stack *nodeTemplate
}

func (r *reader) readNodes(templates *yaml.Node) {
	for key, body := range r.entries(templates, "node_templates") {
		name := yamlfile.Text(key)
		switch {
		case name == "" || name == protocol.All:
			r.fail(key, "a node cannot be named %q", name)
		case r.byName[name] != nil:
			r.fail(key, "node %q is declared twice", name)
		}
		n := &nodeTemplate{key: key, body: r.mapping(body, "node "+name), managed: protocol.Node{Name: name}}
		r.byName[name] = n
		r.nodes = append(r.nodes, n)
	}
	copied := map[*nodeTemplate]bool{}
	for _, n := range r.nodes {
		r.applyCopy(n, copied)
		n.lineage = r.lineage(nodeTypes, "", r.get(n.body, "type"))
		if n.lineage == nil {
			r.warn(n.key, "node %q has no type", n.key.Value)
		}
		n.properties = r.properties(n.lineage, n.body)
	}
}

// applyCopy lays n over the node that its copy key names. done holds false for the nodes under way.
func (r *reader) applyCopy(n *nodeTemplate, done map[*nodeTemplate]bool) {
	source := r.get(n.body, "copy")
	finished, begun := done[n]
	original := r.byName[yamlfile.Text(source)]
	switch {
	case source == nil || finished:
	case begun:
		r.fail(source, "node %q is a copy of itself", n.key.Value)
	case original == nil:
		r.warn(source, "node %q is a copy of %q, which is not a node", n.key.Value, source.Value)
	default:
		done[n] = false
		r.applyCopy(original, done)
		n.body, done[n] = r.overlay(original.body, n.body), true
	}
}

// overlay merges mappings at every depth. Anything else in top replaces what is in base.
func (r *reader) overlay(base, top *yaml.Node) *yaml.Node {
	if yamlfile.IsNull(top) && base != nil {
		return base
	}
	if !yamlfile.IsMapping(base) || !yamlfile.IsMapping(top) || isCall(base) || isCall(top) || !r.spend(top, 2*len(base.Content)) {
		return top
	}
	merged := *top
	merged.Content = nil
	overridden := map[string]bool{}
	for key, value := range yamlfile.Pairs(top) {
		overridden[key.Value] = true
		merged.Content = append(merged.Content, key, r.overlay(r.get(base, key.Value), value))
	}
	for key, value := range yamlfile.Pairs(base) {
		if !overridden[key.Value] {
			merged.Content = append(merged.Content, key, value)
		}
	}
	return &merged
}

func (r *reader) describe(n *nodeTemplate) Node {
	node := Node{
		Name: n.key.Value, Line: n.key.Line, Type: yamlfile.Text(r.get(n.body, "type")),
		Properties: r.values(n, n.properties), Operations: r.operations(n),
		Location: Value{r.evaluate(n, n.location, 0)},
	}
	attributes := map[string]*yaml.Node{}
	for _, def := range slices.Backward(append(lineage{{body: n.body}}, n.lineage...)) {
		for name, attribute := range yamlfile.Pairs(r.get(def.body, "attributes")) {
			if value := r.defined(attribute); r.spend(name, 4) && value != nil {
				attributes[name.Value] = value
			}
		}
		for name, artifact := range yamlfile.Pairs(r.get(def.body, "artifacts")) {
			if file := r.shortForm(artifact, "file"); r.spend(name, 4) && yamlfile.Text(file) != "" {
				if node.Artifacts == nil {
					node.Artifacts = map[string]string{}
				}
				node.Artifacts[name.Value] = r.beside(file)
			}
		}
	}
	if len(attributes) > 0 {
		node.Attributes = r.values(n, attributes)
	}
	for i := 1; i < len(n.lineage); i++ {
		node.Ancestors = append(node.Ancestors, n.lineage[i].name)
	}
	return node
}

// beside returns a relative path after the folder of the file that holds it.
func (r *reader) beside(file *yaml.Node) string {
	if path.IsAbs(file.Value) || strings.Contains(file.Value, "://") {
		return file.Value
	}
	return path.Join(r.dir(file), file.Value)
}

func (r *reader) values(self *nodeTemplate, written map[string]*yaml.Node) map[string]Value {
	values := make(map[string]Value, len(written))
	for _, name := range slices.Sorted(maps.Keys(written)) { // so that warnings keep their order
		values[name] = Value{r.evaluate(self, written[name], 0)}
	}
	return values
}

// operationKey names an operation or, with no name, its whole interface.
type operationKey struct{ iface, name string }

// operationSet gathers what a node's types and then its template say about its operations.
type operationSet struct {
	order           []operationKey
	implementations map[operationKey]*yaml.Node
	inputs          map[operationKey]map[string]*yaml.Node
}

// interfaceKeywords are the keys of an interface that are not operations. Before TOSCA 1.3 the two are mixed.
var interfaceKeywords = []string{"type", "description", "metadata", "inputs", "operations", "notifications"}

func (r *reader) operations(n *nodeTemplate) []Operation {
	set := operationSet{implementations: map[operationKey]*yaml.Node{}, inputs: map[operationKey]map[string]*yaml.Node{}}
	for _, def := range slices.Backward(n.lineage) {
		r.gatherOperations(&set, def.body)
	}
	r.gatherOperations(&set, n.body)

	var operations []Operation
	for _, key := range set.order {
		file := set.implementations[key]
		for _, def := range append(lineage{{body: n.body}}, n.lineage...) {
			if artifact := r.shortForm(r.get(def.body, "artifacts", file.Value), "file"); artifact != nil {
				file = artifact
				break
			}
		}
		inputs := map[string]*yaml.Node{}
		maps.Copy(inputs, set.inputs[operationKey{iface: key.iface}])
		maps.Copy(inputs, set.inputs[key])
		if !r.spend(file, 4*len(inputs)) {
			break
		}
		operations = append(operations, Operation{
			Interface: key.iface, Name: key.name, Implementation: yamlfile.Text(file), Dir: r.dir(file), Inputs: r.values(n, inputs),
		})
	}
	return operations
}

func (r *reader) gatherOperations(set *operationSet, owner *yaml.Node) {
	gather := func(key operationKey, body *yaml.Node) {
		for name, parameter := range r.entries(r.get(body, "inputs"), "inputs") {
			if set.inputs[key] == nil {
				set.inputs[key] = map[string]*yaml.Node{}
			}
			set.inputs[key][name.Value] = cmp.Or(r.defined(parameter), set.inputs[key][name.Value])
		}
		file := r.shortForm(r.shortForm(r.shortForm(body, "implementation"), "primary"), "file")
		if key.name != "" && yamlfile.Text(file) != "" {
			if set.implementations[key] == nil {
				set.order = append(set.order, key)
			}
			set.implementations[key] = file
		}
	}
	for name, body := range r.entries(r.get(owner, "interfaces"), "interfaces") {
		iface := interfaceName(name.Value)
		gather(operationKey{iface: iface}, body)
		for operation, definition := range yamlfile.Pairs(body) {
			if r.spend(operation, 4) && !slices.Contains(interfaceKeywords, operation.Value) {
				gather(operationKey{iface, operation.Value}, definition)
			}
		}
		for operation, definition := range r.entries(r.get(body, "operations"), "operations") {
			gather(operationKey{iface, operation.Value}, definition)
		}
	}
}

func interfaceName(written string) string {
	if short(written) == "Standard" || written == "standard" {
		return "Standard"
	}
	return written
}
