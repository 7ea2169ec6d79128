package tosca_test

import (
	"archive/tar"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARequirementThatOnlyTheTypeStates(t *testing.T) {
	const template = `tosca_definitions_version: %s
node_types:
  Base: {requirements: [host: {capability: Compute%s}]}
  App: {derived_from: Base, requirements: [host: {node: Server}]}
topology_template: {node_templates: {vm: {type: Server}, app: {type: App}, bound: {type: App, requirements: [host: vm]}}}`
	for _, c := range []struct {
		version, bounds string
		warnings        int
	}{
		{"tosca_simple_yaml_1_3", ", occurrences: [1, 1]", 1}, {"tosca_simple_yaml_1_3", ", occurrences: [0, 1]", 0}, {"tosca_simple_yaml_1_3", "", 1},
		{"tosca_2_0", ", count_range: [2, UNBOUNDED]", 1}, {"tosca_2_0", "", 0},
	} {
		got, err := read(fmt.Sprintf(template, c.version, c.bounds))
		require.NoError(t, err)
		require.Len(t, got.Warnings, c.warnings, c)
		require.Equal(t, c.warnings, strings.Count(fmt.Sprint(got.Warnings), `node "app" does not assign "host"`))
	}
}

func TestAPolicyThatIsOnlyCalledProtocol(t *testing.T) {
	got, err := read(nodes + "  a: {type: T}\n policies:\n - p: {type: acme.Protocol, targets: [a], properties: {tls: '1.3'}}\n")
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(got.Warnings), `policy "p" has no effect`)
}

func TestATarballIsNamed(t *testing.T) {
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "TOSCA.meta"}))
	require.NoError(t, w.Close())
	_, err := read(archive.String())
	require.ErrorContains(t, err, "read only as zip")
}
