package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestMergesAgreeWithTheYAMLLibrary(t *testing.T) {
	text := []byte(`---
a: &a {x: 1, y: 1, list: &list [1, 2]}
b: &b {<<: *a, y: 2, z: 2}
c: {x: 3, <<: [*b, {w: 4, z: 4}], again: *list, "quoted <<": 5}
---
`)
	document, err := Parse(text)
	require.NoError(t, err)
	var want, got map[string]any
	require.NoError(t, yaml.Unmarshal(text, &want))
	require.NoError(t, document.Root.Decode(&got))
	assert.Equal(t, want, got)
	assert.Equal(t, "2", Text(Get(document.Root, "c", "z")))
	assert.Empty(t, document.Duplicates)
}

func TestLastDuplicateCounts(t *testing.T) {
	document, err := Parse([]byte("a: 1\na: 2\n"))
	require.NoError(t, err)
	assert.Equal(t, "2", Text(Get(document.Root, "a")))
	require.Len(t, document.Duplicates, 1)
	assert.Equal(t, 2, document.Duplicates[0].Key.Line)
}

func TestRefusals(t *testing.T) {
	laughs := "a0: &a0 [x]\n"
	for i := range 30 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, message := range map[string]string{
		laughs: "with aliases expanded",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 20) + "]": "with aliases expanded",
		strings.Repeat("[", 200) + strings.Repeat("]", 200):                                 "nested more than 100 deep",
		"a: &a [*a]":         "line 1: the alias *a lies within its own anchor",
		"a: 1\n---\nb: 2\n":  "line 2: a second YAML document",
		"a:\n\tb: 1":         "line 2 is indented with a tab",
		"a:\u00a01\nb: 2":    "line 1 has a no-break space",
		"```yaml\na: 1\n```": "line 1 is a Markdown fence",
		"<<: 1":              "<< can merge only mappings",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, message)
	}
}
