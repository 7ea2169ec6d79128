package workflow

import (
	"encoding/csv"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
)

// A reference is a real workflow with the figures that another implementation gave for it.
type reference struct {
	name    string
	graph   *Graph
	figures map[string]float64
}

func (r reference) combined() bool { return strings.Contains(r.name, "+") }

// platformOf has equal numbers of processors of speed 1, 1.5, 2 and 3.
func platformOf(processors int) Platform {
	p := Platform{Bandwidth: 125e6}
	for i := range processors {
		p.Processors = append(p.Processors, Processor{Speed: []float64{1, 1.5, 2, 3}[i*4/processors]})
	}
	return p
}

var loadedReferences []reference

func references(tb testing.TB) []reference {
	if loadedReferences != nil {
		return loadedReferences
	}
	f, err := os.Open(shareddata.Path(tb, "workflows/reference.csv"))
	require.NoError(tb, err)
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	require.NoError(tb, err)
	for _, row := range rows[1:] {
		r := reference{name: row[0], graph: readTogether(tb, strings.Split(row[0], "+")), figures: map[string]float64{}}
		for i, cell := range row[1:] {
			r.figures[rows[0][i+1]], err = strconv.ParseFloat(cell, 64)
			require.NoError(tb, err)
		}
		loadedReferences = append(loadedReferences, r)
	}
	return loadedReferences
}

func readTogether(tb testing.TB, files []string) *Graph {
	var tasks []Task
	for _, file := range files {
		g, err := ReadFile(shareddata.Path(tb, "workflows/"+file))
		require.NoError(tb, err)
		for _, task := range g.tasks {
			renamed := Task{ID: file + task.ID, Work: task.Work, Inputs: map[string]int64{}}
			for _, need := range task.Needs {
				renamed.Needs, renamed.Inputs[file+need] = append(renamed.Needs, file+need), task.Inputs[need]
			}
			tasks = append(tasks, renamed)
		}
	}
	return mustGraph(tb, tasks...)
}

func mustGraph(tb require.TestingT, tasks ...Task) *Graph {
	g, err := New(tasks)
	require.NoError(tb, err)
	return g
}

func totals(g *Graph) (edges, bytes, work float64) {
	for i, task := range g.tasks {
		work += task.Work.Seconds()
		for _, parent := range g.parents[i] {
			edges, bytes = edges+1, bytes+parent.bytes
		}
	}
	return edges, bytes, work
}

func TestRealWorkflowsMatchTheReference(t *testing.T) {
	p := platformOf(16)
	for _, r := range references(t) {
		edges, bytes, work := totals(r.graph)
		assert.EqualValues(t, r.figures["tasks"], r.graph.Len(), r.name)
		assert.Equal(t, r.figures["edges"], edges, r.name)
		assert.Equal(t, r.figures["edge_bytes"], bytes, r.name)
		assert.InDelta(t, r.figures["work_s"], work, 1e-3, r.name)

		m, err := newModel(r.graph, p)
		require.NoError(t, err)
		bound := m.lowerBound(boundBudget/20) / 1e9
		assert.GreaterOrEqual(t, bound, r.figures["lower_bound_s"]-1e-3, r.name)
		assert.LessOrEqual(t, bound, min(r.figures["heft_makespan_s"], r.figures["peft_makespan_s"])+1e-3, r.name)

		s, err := HEFT{}.Schedule(t.Context(), r.graph, p, nil)
		require.NoError(t, err)
		assert.NoError(t, s.Validate(r.graph, p), r.name)
		assert.InEpsilon(t, r.figures["heft_makespan_s"], s.Makespan.Seconds(), 1e-3, r.name)
	}
}

func TestOldSchemasGiveTheSameWorkflow(t *testing.T) {
	current, err := ReadFile(shareddata.Path(t, "workflows/wfformat/srasearch-chameleon-20a-001.json.gz"))
	require.NoError(t, err)
	for _, path := range shareddata.Glob(t, "workflows/wfformat-old", "*.gz") {
		old, err := ReadFile(path)
		require.NoError(t, err)
		assert.ElementsMatch(t, current.tasks, old.tasks, path)
	}
}
