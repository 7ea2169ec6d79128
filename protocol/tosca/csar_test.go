package tosca_test

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/protocol/tosca"
)

func zipped(tb testing.TB, files map[string]string) []byte {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for name, content := range files {
		w, err := archive.Create(name)
		require.NoError(tb, err)
		_, err = io.WriteString(w, content)
		require.NoError(tb, err)
	}
	require.NoError(tb, archive.Close())
	return b.Bytes()
}

func TestArchiveLayouts(t *testing.T) {
	const (
		service = nodes + "  a: {type: T}\nimports: [types/t.yaml]\n"
		types   = header + "node_types: {T: {derived_from: Base}}\n"
	)
	for name, files := range map[string]map[string]string{
		"no metadata": {"a.yaml": service, "types/t.yaml": types},
		"1.x":         {"TOSCA-Metadata/TOSCA.meta": "CSAR-Version: 1.1\r\nEntry-Definitions: D/a.yml\r\n", "D/a.yml": service, "D/types/t.yaml": types},
		"2.0":         {"TOSCA.meta": "Entry-Definitions: ./a.yaml", "a.yaml": service, "b.yaml": "", "types/t.yaml": types},
		"Finder":      {"app/": "", "app/a.yaml": service, "app/types/t.yaml": types, "__MACOSX/app/._a.yaml": "x"},
		"backslashes": {"a.yaml": service, `types\t.yaml`: types},
	} {
		template, err := read(string(zipped(t, files)))
		require.NoError(t, err, name)
		assert.Equal(t, []string{"Base"}, template.Nodes[0].Ancestors, name)
	}
}

func TestArchiveCannotImportFromDisk(t *testing.T) {
	dir := t.TempDir()
	outside, archive := filepath.Join(dir, "t.yaml"), filepath.Join(dir, "a.csar")
	require.NoError(t, os.WriteFile(outside, []byte("node_types: {T: {derived_from: Base}}"), 0o600))
	service := nodes + "  a: {type: T}\nimports: [t.yaml, ../t.yaml, '" + outside + "']\n"
	require.NoError(t, os.WriteFile(archive, zipped(t, map[string]string{"a.yaml": service}), 0o600))
	template, err := tosca.ReadFile(archive, tosca.Options{})
	require.NoError(t, err)
	assert.Empty(t, template.Nodes[0].Ancestors)
	assert.Len(t, template.Warnings, 3)
}

func TestArchiveErrors(t *testing.T) {
	big := strings.Repeat("#\n", 3<<19)
	for message, files := range map[string]map[string]string{
		"one YAML file at its top, not 2":        {"a.yaml": "", "b.yml": ""},
		"has no Entry-Definitions":               {"TOSCA.meta": "CSAR-Version: 2.0"},
		"entry definitions a.yaml: no such file": {"TOSCA.meta": "Entry-Definitions: a.yaml"},
		"a.yaml: line 2: t/b.yaml: yaml: line 2": {"a.yaml": header + "imports: [t/b.yaml]", "t/b.yaml": "a:\n\tb"},
		"a.yaml: input too large":                {"a.yaml": big + big},
		"4 MiB with imports":                     {"a.yaml": header + "imports: [t/1, t/2]", "t/1": big, "t/2": big},
	} {
		_, err := read(string(zipped(t, files)))
		assert.ErrorContains(t, err, message)
	}
	_, err := tosca.Read(io.MultiReader(strings.NewReader("PK\x03\x04"), endless{}), tosca.Options{})
	assert.ErrorIs(t, err, input.ErrTooLarge)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }
