package tosca_test

import (
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/tosca"
)

const (
	shopFile = "testdata/shop/service.yaml"
	header   = "tosca_definitions_version: tosca_simple_yaml_1_3\n"
	// nodes is followed by line 4.
	nodes = header + "topology_template:\n node_templates:\n"
)

func Example() {
	template, err := tosca.Read(strings.NewReader(`
tosca_definitions_version: tosca_2_0
service_template:
  inputs:
    port: {type: integer, default: 80}
  node_templates:
    vm: {type: Compute}
    web:
      type: WebServer
      properties: {port: {$get_input: port}}
      requirements: [host: vm]
`), tosca.Options{Inputs: map[string]string{"port": "8080"}})
	if err != nil {
		log.Fatal(err)
	}
	web, _ := template.Topology.Node("web")
	fmt.Println("port", template.Nodes[1].Properties["port"], "on", web.Requirements[0].Node)
	// Output: port 8080 on vm
}

func read(text string) (*tosca.Template, error) {
	return tosca.Read(strings.NewReader(text), tosca.Options{})
}

func TestShopTopology(t *testing.T) {
	shop, err := tosca.ReadFile(shopFile, tosca.Options{})
	require.NoError(t, err)
	assert.Equal(t, "shop", shop.Name)
	assert.Equal(t, []string{
		`line 7: import "https://types.example/remote.yaml" is not resolved: only local files are read`,
		`line 40: requirement "mail" of node "web" is unbound: "tosca.nodes.Root" is not a node`,
		`line 25: input "token" has no value`,
	}, shop.Warnings)

	web, _ := shop.Topology.Node("web")
	assert.Equal(t, []protocol.Requirement{
		{Name: "machine", Node: "vm", Host: true},
		{Name: "store", Node: "db", Capability: "sql"},
		{Name: "metrics", Node: "canary", NoCascade: true},
	}, web.Requirements)
	assert.Equal(t, &protocol.Protocol{
		Initial: "deleted",
		States:  []protocol.State{{Name: "deleted"}, {Name: "created"}, {Name: "running", Requires: []string{"machine", "store"}, Offers: []string{"feature"}}},
		Operations: []protocol.Operation{
			{Interface: "Standard", Name: "create", From: "deleted", To: "created", Requires: []string{"machine"}, Cost: 20},
			{Interface: "Standard", Name: "start", From: "created", To: "running"},
		},
		Faults: []protocol.Fault{{From: "running", To: "created"}},
	}, web.Protocol)
	canary, _ := shop.Topology.Node("canary")
	assert.Equal(t, []protocol.Requirement{{Name: "machine", Node: "vm", Host: true}}, canary.Requirements)
}

func TestShopNodes(t *testing.T) {
	shop, err := tosca.ReadFile(shopFile, tosca.Options{Inputs: map[string]string{"port": "81", "release": "1.10", "token": "a: [b"}})
	require.NoError(t, err)
	db, web, canary := shop.Nodes[1], shop.Nodes[2], shop.Nodes[3]
	assert.Equal(t, 20, web.Line)
	assert.Equal(t, "sw:Web", web.Type)
	assert.Equal(t, []string{"Software", "tosca.nodes.Root"}, web.Ancestors)
	assert.Equal(t, "map[limits: port:81 token:a: [b url:http://db:5432/1.10 user:app]", fmt.Sprint(web.Properties))
	assert.Equal(t, "map[port:1 user:app]", fmt.Sprint(canary.Properties))
	assert.Equal(t, "[{Standard create install.sh testdata/shop/types map[MODE:live USER:app]} {Standard start bin/web.sh testdata/shop map[MODE:live PORT:81]}]", fmt.Sprint(web.Operations))
	assert.Equal(t, "local://", db.Location.String())
	assert.True(t, web.Location.IsZero())

	var limits struct{ CPUs int }
	require.NoError(t, web.Properties["limits"].Decode(&limits))
	assert.Equal(t, 1, limits.CPUs)
	assert.Equal(t, 26, web.Properties["limits"].Line())

	_, err = tosca.ReadFile(shopFile, tosca.Options{Inputs: map[string]string{"prot": "1"}})
	assert.ErrorContains(t, err, `has no input "prot"`)
}

func TestReadTouchesNoFile(t *testing.T) {
	t.Chdir("testdata/shop")
	text, err := os.ReadFile("service.yaml")
	require.NoError(t, err)
	shop, err := read(string(text))
	require.NoError(t, err)
	assert.Contains(t, shop.Warnings[0], `import "types/software.yaml" is not resolved`)
	assert.Empty(t, shop.Nodes[1].Ancestors)
}

func TestSpellingsOfARequirement(t *testing.T) {
	for _, requirements := range []string{
		"[host: vm]", "{host: vm}", "[host: {node: vm}]", "[host: [vm, 0]]", "[{host: , node: vm}]",
		"[{on: vm, relationship: HostedOn}]", "[on: {node: vm, relationship: {type: tosca:HostedOn}}]",
	} {
		text := nodes + "  vm: {type: T}\n  app: {type: T, requirements: " + requirements + "}\n"
		template, err := read("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
		require.NoError(t, err, requirements)
		app, _ := template.Topology.Node("app")
		require.Len(t, app.Requirements, 1, requirements)
		assert.True(t, app.Requirements[0].Host, requirements)
		assert.Empty(t, template.Warnings, requirements)
	}
}

func TestGroupLocationOfEarlyDrafts(t *testing.T) {
	template, err := read(nodes + "  a: {type: T}\n groups:\n  g: {members: [a], policies: [brooklyn.location: eu]}\n")
	require.NoError(t, err)
	assert.Equal(t, "eu", template.Nodes[0].Location.String())
}

func TestCopyMergesMappingsButNotFunctions(t *testing.T) {
	template, err := read(nodes + `  a: {type: T, properties: {cpu: {arch: x86, cores: 4}, id: {get_attribute: [SELF, id]}}}
  b: {copy: a, properties: {cpu: {arch: , cores: 8}, id: {concat: [b, 1]}}}`)
	require.NoError(t, err)
	var cpu map[string]string
	require.NoError(t, template.Nodes[1].Properties["cpu"].Decode(&cpu))
	assert.Equal(t, map[string]string{"arch": "x86", "cores": "8"}, cpu)
	assert.Equal(t, "b1", template.Nodes[1].Properties["id"].String())
}

// Byte-level fuzzing rarely keeps YAML valid, so this puts each kind of value in each place of a full template.
func TestWrongShapesGiveALine(t *testing.T) {
	var root yaml.Node
	text, err := os.ReadFile(shopFile)
	require.NoError(t, err)
	types, err := os.ReadFile("testdata/shop/types/base.yaml")
	require.NoError(t, err)
	_, definitions, _ := strings.Cut(string(types), "capability_types:")
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "sw:Web", "Software")+"capability_types:"+definitions), &root))
	var visit func(parent *yaml.Node)
	visit = func(parent *yaml.Node) {
		for i, original := range parent.Content {
			for _, shape := range []string{"null", "web", "[[{}]]"} {
				var replacement yaml.Node
				require.NoError(t, yaml.Unmarshal([]byte(shape), &replacement))
				parent.Content[i] = replacement.Content[0]
				damaged, err := yaml.Marshal(&root)
				require.NoError(t, err)
				if _, err := read(string(damaged)); err != nil {
					require.ErrorContains(t, err, "line ", string(damaged))
				}
			}
			parent.Content[i] = original
			visit(original)
		}
	}
	visit(root.Content[0])
}

func withPolicy(properties string) string {
	return nodes + "  a: {type: T}\n policies:\n - p:\n    type: tosker.policies.Protocol\n    targets: [a]\n    properties: {initial_state: s, " + properties + "}\n"
}

func TestWarnings(t *testing.T) {
	for text, message := range map[string]string{
		"tosca_definitions_version: x\ntopology_template: {node_templates: {}}": `line 1: unknown tosca_definitions_version "x"`,
		header:                            "line 1: no node_templates",
		nodes + "  a:":                    `line 4: node "a" has no type`,
		nodes + "  a: {type: T, type: U}": `line 4: the key "type" is repeated`,
		nodes + "  a: {type: T, copy: b}": `line 4: node "a" is a copy of "b", which is not a node`,
		nodes + "  a: {type: T, requirements: [host: b]}\n  b: {type: T, requirements: [host: a]}": `line 5: node "b" already has a host or would be hosted on itself`,
		withPolicy("states: {s: , t: {requires: [dbs]}}"):                                          `line 9: policy "p" requires "dbs", which none`,
	} {
		template, err := read(text)
		require.NoError(t, err, text)
		require.Len(t, template.Warnings, 1, text)
		assert.Contains(t, template.Warnings[0], message)
	}
}

func TestErrors(t *testing.T) {
	for text, message := range map[string]string{
		"":                                       "not a TOSCA template",
		nodes + "\ta: {}":                        "line 4: found character that cannot start any token",
		nodes + "  a: {}\n  a: {}":               `line 5: node "a" is declared twice`,
		nodes + "  a: web":                       "line 4: node a must be a mapping",
		nodes + "  a: {requirements: [b]}":       "line 4: a requirement must be a mapping",
		nodes + "  a: {copy: b}\n  b: {copy: a}": `line 4: node "a" is a copy of itself`,
		nodes + "  a: {type: T}\nnode_types: {T: {derived_from: U}, U: {derived_from: T}}": `line 5: type "T" derives from itself`,
		nodes + "  a: {properties: {p: {get_property: [a, p]}}}":                           "line 4: input too large: a value refers to itself",
		nodes + "  a: {requirements: [r: {node: a, properties: {cascade: 3}}]}":            "line 4: cascade must be true or false",
		withPolicy("states: {t: }"):                  `line 6: policy "p": invalid protocol: the initial state "s" is not declared`,
		withPolicy("states: {s: {require: [x]}}"):    `line 9: a state has no key "require"`,
		withPolicy("states: {s: }, fault: []"):       `line 9: policy "p": unknown property "fault"`,
		withPolicy("states: {s: }, reset_cost: 1.5"): "line 9: a cost must be a whole number",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, message, text)
	}
}

func repeat(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i+1, i)
	}
	return b.String()
}

func TestLimits(t *testing.T) {
	for name, text := range map[string]string{
		"size":        nodes + strings.Repeat("#\n", 3<<20),
		"concat":      nodes + "  a:\n   properties:\n    p0: xx\n" + repeat(40, "    p%d: {concat: [{get_property: [a, p%d]}, {get_property: [a, p%[2]d]}]}\n"),
		"inheritance": nodes + repeat(3000, "  n%d: {type: T} # %d\n") + "node_types:\n T:\n  properties:\n" + repeat(3000, "   p%d: {default: %d}\n"),
		"ancestors":   nodes + "  a: {type: T200}\nnode_types:\n" + repeat(200, " T%d: {derived_from: T%d}\n"),
	} {
		_, err := read(text)
		assert.ErrorIs(t, err, input.ErrTooLarge, name)
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{shopFile, "testdata/shop/types/base.yaml"} {
		text, err := os.ReadFile(name)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Add([]byte(withPolicy("states: &s {s: , t: {offers: x}}, transitions: [{<<: {source: s}, target: t, operation: go}]")))
	f.Add(zipped(f, map[string]string{"a.yaml": nodes + "  a: {type: T}\nimports: [t/b.yaml]", "t/b.yaml": header}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if template, err := read(string(data)); err == nil {
			require.Len(t, template.Topology.Nodes(), len(template.Nodes))
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		text := nodes + "  n0: {type: T}\n" + repeat(size, "  n%d:\n   type: T\n   properties: {port: 80}\n   requirements: [dependency: n%d]\n")
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := read(text)
				require.NoError(b, err)
			}
		})
	}
}
