package overcommit_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/sched/overcommit"
)

func Example() {
	// These tasks wait for 36 s, and slow each other down.
	run := func(degree int) time.Duration { return time.Duration(36+degree*degree) * time.Second }

	var history overcommit.History
	var search overcommit.Search
	slot := overcommit.Slot{CPUs: 2, Memory: 8 << 30}
	for range 6 {
		degree := search.Next(history.Runs(), history.Limit(slot, 512<<20))
		perTask := run(degree) / time.Duration(degree)
		fmt.Println(degree, perTask)
		if err := history.Record(overcommit.Run{Degree: degree, TimePerTask: perTask, CPUs: 0.1}); err != nil {
			panic(err)
		}
	}
	// Output:
	// 2 20s
	// 4 13s
	// 8 12.5s
	// 16 18.25s
	// 6 12s
	// 5 12.2s
}

func TestLimit(t *testing.T) {
	slot := overcommit.Slot{CPUs: 2, Memory: 1000}
	for name, c := range map[string]struct {
		seen     overcommit.Run
		declared int64
		want     int
	}{
		"memory unknown":      {want: 1},
		"declared memory":     {declared: 300, want: 3},
		"measured memory":     {seen: overcommit.Run{Memory: 100}, want: 8},
		"more than declared":  {seen: overcommit.Run{Memory: 400}, declared: 100, want: 2},
		"less than declared":  {seen: overcommit.Run{Memory: 1}, declared: 500, want: 2},
		"more than there is":  {declared: 2000, want: 1},
		"busy processors":     {seen: overcommit.Run{CPUs: 1}, declared: 10, want: 3},
		"processors are idle": {seen: overcommit.Run{CPUs: 1e-300}, declared: 10, want: 100},
	} {
		var h overcommit.History
		c.seen.Degree, c.seen.TimePerTask = 1, time.Second
		require.NoError(t, h.Record(c.seen))
		require.Equal(t, c.want, h.Limit(slot, c.declared), name)
	}
	require.Equal(t, 1024, new(overcommit.History).Limit(overcommit.Slot{}, 0))
}

func TestRecordKeepsTheLatestValidRuns(t *testing.T) {
	var h overcommit.History
	for degree := 1; degree <= 300; degree++ {
		require.NoError(t, h.Record(overcommit.Run{Degree: degree, TimePerTask: 1}))
	}
	for _, bad := range []overcommit.Run{{TimePerTask: 1}, {Degree: 1}, {Degree: 1, TimePerTask: 1, CPUs: math.NaN()}} {
		require.Error(t, h.Record(bad))
	}
	require.Len(t, h.Runs(), 256)
	require.Equal(t, 300, h.Runs()[255].Degree)
}

func TestFormat1Opens(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1/history.json")
	require.NoError(t, err)
	h, err := overcommit.LoadHistory(bytes.NewReader(stored))
	require.NoError(t, err)
	require.Equal(t, []overcommit.Run{
		{Degree: 2, TimePerTask: 20 * time.Second, CPUs: 0.25, Memory: 1 << 20},
		{Degree: 4, TimePerTask: 13 * time.Second},
	}, h.Runs())
}

func TestLoadRefusals(t *testing.T) {
	_, err := overcommit.LoadHistory(strings.NewReader(`{"runs":{},"format":2}`))
	require.ErrorIs(t, err, format.ErrNewer)
	for text, want := range map[string]string{
		``:                         "no format version",
		"{\"format\":1,\n\"runs\"": "line 2",
		`{"format":1,"runs":[{}]}`: "run 1",
	} {
		_, err := overcommit.LoadHistory(strings.NewReader(text))
		require.ErrorContains(t, err, want)
	}
}

func FuzzLoadHistory(f *testing.F) {
	f.Add(`{"format":1,"runs":[{"degree":2,"time_per_task":5,"cpus":0.5,"memory":9}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		h, err := overcommit.LoadHistory(strings.NewReader(text))
		if err != nil {
			return
		}
		var saved bytes.Buffer
		require.NoError(t, h.Save(&saved))
		again, err := overcommit.LoadHistory(&saved)
		require.NoError(t, err)
		require.Equal(t, h.Runs(), again.Runs())
	})
}
