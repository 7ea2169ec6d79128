package workflow

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tenure/tenure/internal/input"
)

// Each sample is the same two tasks, the child listed first.
var samples = map[string]string{
	"WfFormat 1.0": `{"schemaVersion": "1.0", "workflow": {"jobs": [
		{"name": "b", "runtime": -1, "parents": ["a"], "files": [{"link": "input", "name": "f", "size": 1}]},
		{"name": "a", "runtime": 1.5, "files": [{"link": "output", "name": "f", "size": 7}, {"link": "output", "name": "g", "size": 9}]}]}}`,
	"WfFormat 1.5": `{"schemaVersion": 1.5, "workflow": {
		"specification": {"files": [{"id": "f", "sizeInBytes": 7}], "tasks": [
			{"id": "b", "name": "x", "inputFiles": ["f", "f"]}, {"id": "a", "name": "x", "children": ["b"], "outputFiles": ["f"]}]},
		"execution": {"tasks": [{"id": "a", "runtimeInSeconds": 1.5}, {"id": "b", "runtimeInSeconds": 0}]}}}`,
	"WfFormat 1.4, two files of one name": `{"schemaVersion": "1.4", "workflow": {"tasks": [
		{"name": "b", "id": "2", "runtimeInSeconds": 0, "parents": ["1"], "files": [{"link": "input", "path": "/x", "name": "f"}]},
		{"name": "a", "id": "1", "runtimeInSeconds": 1.5, "files": [
			{"link": "output", "path": "/x/", "name": "f", "sizeInBytes": 7}, {"link": "output", "path": "/y/", "name": "f", "sizeInBytes": 9}]}]}}`,
	"WfFormat 1.4, linked by its files": `{"schemaVersion": "1.4", "workflow": {"tasks": [
		{"name": "b", "runtimeInSeconds": 0, "files": [{"link": "input", "name": "f", "sizeInBytes": 7}]},
		{"name": "a", "runtimeInSeconds": 1.5, "files": [{"link": "output", "name": "f"}]}]}}`,
	"DAX 3, with catalogs": `<adag><file name="f"><metadata key="size">7</metadata></file>
		<executable name="x" version="1.0"><profile namespace="pegasus" key="runtime">1.5</profile></executable>
		<job id="b" name="x" runtime="0"><stdin name="f"/></job><job id="a" name="x"><stdout name="f"/></job>
		<child ref="b"><parent ref="a"/></child></adag>`,
	"DAX 3, with metadata": `<adag><job id="b" runtime="0"><uses name="f" link="input"/></job>
		<job id="a"><metadata key="runtime">1.5</metadata><uses name="f" link="output"><metadata key="size">7</metadata></uses></job>
		<child ref="b"><parent ref="a"/></child></adag>`,
	"DAX 2": `<?xml version="1.0" encoding="UTF-16"?>
		<adag><job id="b" runtime="0"><uses file="f" link="INPUT" size="1"/></job>
		<job id="a" runtime="1.5"><uses file="f" link="output" size="7"/></job>
		<child ref="b"><parent ref="a"/><parent ref="a"/></child></adag>`,
	"DAX 3": `<adag xmlns="http://pegasus.isi.edu/schema/DAX"><child ref="b"><parent ref="a"/></child>
		<job id="b" runtime="0"><uses name="f" link="inout"/></job>
		<job id="a"><profile namespace="pegasus" key="runtime"> 1.5 </profile><uses name="f" link="output" size="7"/></job></adag>`,
}

func TestReadEachFormatAsPeopleSaveIt(t *testing.T) {
	want := []Task{{ID: "b", Needs: []string{"a"}, Inputs: map[string]int64{"a": 7}}, {ID: "a", Work: 1500 * time.Millisecond}}
	for name, text := range samples {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, saved := range []string{text, "\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
			g, err := Read(strings.NewReader(saved))
			require.NoError(t, err, name)
			assert.Equal(t, want, g.tasks, name)
		}
	}
}

func TestReadCountsWhatItAssumes(t *testing.T) {
	for _, c := range []struct{ sample, old, new, want string }{
		{"WfFormat 1.0", "", "", "negative run times and sizes, taken as zero: 1"},
		{"WfFormat 1.5", `"id": "f"`, `"id": "g"`, "have no size, taken as empty: 1"},
		{"WfFormat 1.5", `"files": [`, `"files": [{"id": "f", "sizeInBytes": 8}, `, "listed again with another size"},
		{"WfFormat 1.5", `"children": ["b"], `, "", "no parent of the task writes"},
		{"WfFormat 1.5", `1.5}`, `1.5, "coreCount": 4}`, "several cores"},
		{"WfFormat 1.5", `1.5}`, `1.5}, {"id": "b"}`, "repeated executions"},
		{"WfFormat 1.5", `1.5}`, `1.5}, {"id": "c"}`, "the specification lacks them: 1"},
		{"DAX 2", "INPUT", "in", "not input or output: 1"},
	} {
		g, err := Read(strings.NewReader(strings.Replace(samples[c.sample], c.old, c.new, 1)))
		require.NoError(t, err)
		require.Len(t, g.Warnings(), 1, c.want)
		assert.Contains(t, g.Warnings()[0], c.want)
	}
}

func TestFilesThatMakeACycleAddNoLink(t *testing.T) {
	g, err := Read(strings.NewReader(`{"workflow": {"tasks": [
		{"name": "x", "id": "1", "runtime": 0, "files": [{"link": "input", "name": "f"}]},
		{"name": "x", "id": "2", "runtime": 0, "parents": ["1"], "files": [{"link": "output", "name": "f"}]}]}}`))
	require.NoError(t, err)
	assert.Equal(t, []Task{{ID: "x_1"}, {ID: "x_2", Needs: []string{"x_1"}, Inputs: map[string]int64{"x_1": 0}}}, g.tasks)
	assert.Len(t, g.Warnings(), 1)
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"pegasus: '5.0'\njobs: []":                             "YAML of Pegasus 5",
		strings.Replace(samples["DAX 2"], `"7"`, `"1e300"`, 1): "out of range",
		"name: job":          "neither WfFormat",
		`{"name": "job"}`:    `no "workflow" key`,
		`<html/>`:            "not <adag>",
		`<adag/>`:            "no task",
		"{\n\"workflow\": ]": "line 2",
		`{"schemaVersion": "2.0", "workflow": {}}`:                                  "WfFormat 2.0 is not supported",
		"{\"workflow\": {\"tasks\": [\n\n{\"runtime\": \"1,5\"}]}}":                 "line 3",
		`{"workflow": {"tasks": [{"name": "a"}]}}`:                                  `"a" has no run time`,
		`{"workflow": {"tasks": [{"name": "a", "runtime": 1e99}]}}`:                 "out of range",
		`{"workflow": {"tasks": [{"name": "a", "runtime": 1, "parents": ["x"]}]}}`:  `"a" needs "x"`,
		`{"workflow": {"tasks": [{"name": "a", "runtime": 1, "children": ["x"]}]}}`: `"a" has the child "x"`,
		"<adag>\n<job id='a' runtime='1,5'/></adag>":                                `line 2: invalid workflow: runtime "1,5" is not a number`,
		"<adag>\n<job id='a'/></adag>":                                              `line 2: invalid workflow: task "a" has no run time`,
		"<adag>\n<job id='a' runtime='1'/>\n<child ref='x'/></adag>":                `line 3: invalid workflow: the child "x"`,
		"<adag>\n<job id='a' runtime='1'/>":                                         "line 2: unexpected EOF",
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestReadRefusesWhatIsTooLarge(t *testing.T) {
	for _, text := range []string{
		"<adag>" + strings.Repeat("<a>", 100),
		`{"workflow": {"tasks": [` + strings.Repeat("{},", maxTasks) + "{}]}}",
		`{"workflow": [` + strings.Repeat("0,", maxValues+1),
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorIs(t, err, input.ErrTooLarge)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		s, err := HEFT{}.Schedule(t.Context(), g, platformOf(4), nil)
		if err != nil {
			require.ErrorContains(t, err, "292 years")
			return
		}
		require.NoError(t, s.Validate(g, platformOf(4)))
	})
}
