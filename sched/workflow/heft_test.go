package workflow

import (
	"encoding/json"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
)

type paperExample struct {
	Cost     [][]time.Duration
	Edges    [][3]int
	Makespan time.Duration `json:"heft_makespan"`
	Schedule [][4]int      `json:"heft_schedule"`
}

func (e paperExample) build(t *testing.T) (*Graph, Platform) {
	tasks := make([]Task, len(e.Cost))
	for i, costs := range e.Cost {
		tasks[i] = Task{ID: strconv.Itoa(i + 1), Inputs: map[string]int64{}}
		for _, cost := range costs {
			tasks[i].Times = append(tasks[i].Times, cost*time.Second)
		}
	}
	for _, edge := range e.Edges {
		child, parent := &tasks[edge[1]-1], strconv.Itoa(edge[0])
		child.Needs, child.Inputs[parent] = append(child.Needs, parent), int64(edge[2])
	}
	g, err := New(tasks)
	require.NoError(t, err)
	return g, Platform{Processors: make([]Processor, 3), Bandwidth: 1}
}

func TestHEFTOnPublishedExamples(t *testing.T) {
	text, err := os.ReadFile(shareddata.Path(t, "workflows/paper-examples.json"))
	require.NoError(t, err)
	var examples map[string]paperExample
	require.NoError(t, json.Unmarshal(text, &examples))
	require.EqualValues(t, 80, examples["topcuoglu2002"].Makespan)
	for name, example := range examples {
		g, p := example.build(t)
		s, err := HEFT{}.Schedule(t.Context(), g, p, nil)
		require.NoError(t, err)
		require.Equal(t, example.Makespan*time.Second, s.Makespan, name)
		for _, row := range example.Schedule {
			require.Contains(t, s.Slots, Slot{row[0] - 1, row[1] - 1, time.Duration(row[2]) * time.Second, time.Duration(row[3]) * time.Second})
		}
	}
}
