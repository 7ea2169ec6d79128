package replay_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/replay"
)

var spellings = []string{
	"vmid,cpu,mem,at,lt\n1,1,1,600E-01,1\n0,1.5,2,0.0,90.0\n",
	"name,cpu_milli,memory_mib,qos,creation_time,deletion_time\na,1500,2048,LS,0,90\nb,1000,1024,BE,60,61\n",
	"\ufeffExport\r\nvCPU;Memory GB;Start;End\r\n1,5;2;2024-03-25 10:00:00;2024-03-25T10:01:30Z\r\n\r\n1;1;2024-03-25 10:01;2024-03-25 10:01:01\r\n",
}

func TestReadTakesEachSpelling(t *testing.T) {
	for _, text := range spellings {
		requests := must(replay.Read(strings.NewReader(text), replay.ReadOptions{}))
		require.Len(t, requests, 2)
		require.Equal(t, eco.Resources{MilliCPU: 1500, Memory: 2 * eco.GiB}, requests[0].VM.Needs)
		require.Equal(t, 90*time.Second, requests[0].Lifetime)
		require.Equal(t, time.Minute, requests[1].Arrival-requests[0].Arrival)
	}
}

func TestVMsThatReachOutsideTheTrace(t *testing.T) {
	for _, text := range []string{
		"cpu,mem,num_gpu,start,end\n1,1,0,-50,30\n1,1,0,10,\n1,1,0,20,NULL\n1,1,0,40,99\n",
		"cpu,mem,num_gpu,at,lt\n1,1,0,-50,80\n1,1,0,10,-1\n1,1,0,20,inf\n1,1,0,40,59\n",
	} {
		var log strings.Builder
		var got [][2]float64
		for _, r := range must(replay.Read(strings.NewReader(text), replay.ReadOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})) {
			got = append(got, [2]float64{r.Arrival.Seconds(), r.Lifetime.Seconds()})
		}
		require.Equal(t, [][2]float64{{0, 30}, {10, 90}, {20, 80}, {40, 59}}, got)
		require.Contains(t, log.String(), "arriving at 0: 1 (the first on line 2)")
		require.Contains(t, log.String(), "last time: 2 (the first on line 3)")
		require.Contains(t, log.String(), "no effect: num_gpu")
	}
}

func TestCustomersAreNamedOrDealt(t *testing.T) {
	be, ls := must(eco.NewCustomer("be", 1)), must(eco.NewCustomer("ls", 2))
	named := must(replay.Read(strings.NewReader(spellings[1]), replay.ReadOptions{Customers: []*eco.Customer{be, ls}}))
	require.Same(t, ls, named[0].VM.Customer)
	dealt := requestsOf("1,1,0,1\n1,1,1,1\n1,1,2,1", be, ls)
	require.Equal(t, []*eco.Customer{be, ls, be}, []*eco.Customer{dealt[0].VM.Customer, dealt[1].VM.Customer, dealt[2].VM.Customer})
	_, err := replay.Read(strings.NewReader(spellings[1]), replay.ReadOptions{Customers: []*eco.Customer{ls}})
	require.ErrorContains(t, err, `line 3: the customer "BE"`)
}

func TestBadTracesNameTheLine(t *testing.T) {
	for rows, want := range map[string]string{
		"":                            "no VMs",
		"1,1,0,1\nx,1,0,1":            "line 3: cpu",
		"1,1,5,4":                     "line 2: the VM ends before",
		"1,1,1700000000000,1":         "line 2: 1.7e+12 is not a number of seconds",
		"1,1,01/02/2024,03/02/2024":   "day-first or month-first",
		"1,1,0,1\n1,1,2024-01-01,1e9": "line 3: start",
		"1,1,0":                       "line 2: end",
	} {
		_, err := replay.Read(strings.NewReader("cpu,mem,start,end\n"+rows), replay.ReadOptions{})
		require.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	hosts := hostsOf("a,2,2,4,10,20")
	f.Fuzz(func(t *testing.T, text string) {
		requests, err := replay.Read(strings.NewReader(text), replay.ReadOptions{})
		if err != nil {
			return
		}
		if _, err := replay.Run(t.Context(), must(replay.NewBaseline(replay.PABFD, hosts, replay.BaselineOptions{})), hosts, requests, replay.Options{}); err != nil {
			require.ErrorContains(t, err, "arrival")
		}
	})
}
