package inventory_test

import (
	"fmt"
	"log"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
)

const (
	fleetHeader     = "class,count,vcpu,mem_gb,w0,w100\n"
	pstatesHeader   = "machine,mhz,rel_speed,idle_w,full_w\n"
	customersHeader = "customer,price,depreciation,utility\n"
)

func readFleet(text string) ([]eco.Host, error) {
	return inventory.ReadFleet(strings.NewReader(text), inventory.FleetOptions{})
}

func ExampleReadFleet() {
	table := "class,count,vcpu,mem_gb,w0,w100\nnew,2,128,512,90,400\nold,1,32,128,110,330\n"
	hosts, err := inventory.ReadFleet(strings.NewReader(table), inventory.FleetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range hosts {
		fmt.Println(h.Name, h.Class.Level(0))
	}
	// Output:
	// new-1 B
	// new-2 B
	// old-1 D
}

func TestFleetAsASpreadsheetSavesIt(t *testing.T) {
	clean, err := readFleet(fleetHeader + "a,2,8,1.5,10,20\n")
	require.NoError(t, err)
	saved, err := readFleet("\ufeffOur fleet\r\n\r\nClass;Count;vCPU;Mem GB;W0;W100\r\n;;;;;\r\na;2;8;1,5;10;20\r\n")
	require.NoError(t, err)
	require.Equal(t, clean, saved)
}

func TestFleetWithSectorsLimitsAndPStates(t *testing.T) {
	pstates, err := inventory.ReadPStates(strings.NewReader(pstatesHeader + "Box,1000,0.5,10,15\nBox,2000,1,10,30\n"))
	require.NoError(t, err)
	table := "class,vcpu,mem_gb,disk_gb,bandwidth_mbps,sector,pstates\nbox,8,2,3,4,x\nbox,8,2,3,4,y\nother,8,2,,,y,BOX\n"
	hosts, err := inventory.ReadFleet(strings.NewReader(table), inventory.FleetOptions{PStates: pstates})
	require.NoError(t, err)
	require.Equal(t, eco.Host{Name: "box-2", Class: hosts[0].Class, Sector: "y"}, hosts[1])
	require.Same(t, hosts[0].Class, hosts[1].Class)
	require.Equal(t, eco.Resources{MilliCPU: 8000, Memory: 2 * eco.GiB, Disk: 3 * eco.GiB, Bandwidth: 4e6}, hosts[0].Class.Capacity())
	require.Equal(t, []eco.PState{{MHz: 2000, Speed: 1, Watts: []float64{10, 30}}, {MHz: 1000, Speed: 0.5, Watts: []float64{10, 15}}}, hosts[2].Class.States())
}

func TestWhatHasNoEffectDrawsAWarning(t *testing.T) {
	pstates, err := inventory.ReadPStates(strings.NewReader(pstatesHeader + "a,,1,10,15\nspare,NA,1,10,30\n"))
	require.NoError(t, err)
	var warnings strings.Builder
	opts := inventory.FleetOptions{PStates: pstates, Logger: slog.New(slog.NewTextHandler(&warnings, nil))}
	_, err = inventory.ReadFleet(strings.NewReader("class,vendor,vcpu,mem_gb,disk_tb,w0,w25,w100\na,x,1,1,1,1,2,3\nb,x,1,1,1,1,2,3"), opts)
	require.NoError(t, err)
	require.Contains(t, warnings.String(), "no effect: spare")
	require.Contains(t, warnings.String(), "P-state table: 1 (the first on line 2)")
	require.Contains(t, warnings.String(), "no effect: disk_tb, w25")
}

func TestCustomers(t *testing.T) {
	customers, err := inventory.ReadCustomers(strings.NewReader(customersHeader + "b,1,0.5,0.6\ng,3,0,1\nB,1,0.2,0.9\n"))
	require.NoError(t, err)
	require.Len(t, customers, 2)
	require.Equal(t, []int64{500, 1000}, []int64{customers[0].Floor(1000), customers[1].Floor(1000)})
	require.InDelta(t, 0.85*0.9, customers[0].Price(1000, 850), 1e-12)
}

func TestBadTablesNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"class,count\n":                           "expected the columns",
		fleetHeader:                               "no hosts",
		fleetHeader + "a,1.5,8,8,1,2":             "line 2: count",
		fleetHeader + "a,2000000,8,8,1,2":         "within 1000000 hosts",
		fleetHeader + "Total,1,8,8,1,2":           "line 2: a row of totals",
		fleetHeader + "a,1,0,8,1,2":               "line 2: CPU",
		fleetHeader + "a,1,8,-8,1,2":              "line 2: memory",
		fleetHeader + "\na,1,8,8,1,":              "line 3: no power figures",
		fleetHeader + "a,1,8,8,-1,2":              "line 2: invalid",
		"class,vcpu,mem,pstates\na,1,1,b":         "line 2: pstates",
		"class,vcpu,mem,w0,w50,w100\na,1,1,1,2,3": "line 2: w10",
	} {
		_, err := readFleet(text)
		require.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{"": "no rows", "a,2.4,1,1,2": "line 2: mhz", "a,,90,1,2": "line 2: rel_speed"} {
		_, err := inventory.ReadPStates(strings.NewReader(pstatesHeader + text))
		require.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{"": "no rows", "a,1,0.1,1\na,2,0.2,1": "line 3: price", "a,1,20,1": "line 2: invalid", "a,1e308,0,1": "line 2: price"} {
		_, err := inventory.ReadCustomers(strings.NewReader(customersHeader + text))
		require.ErrorContains(t, err, want)
	}
}

func TestPublishedTables(t *testing.T) {
	for name, want := range map[string]int{"fleet.csv": 78, "specpower.csv": 495, "cloudsim-hosts.csv": 2} {
		hosts, err := inventory.ReadFleetFile(shareddata.Path(t, "energy/"+name), inventory.FleetOptions{})
		require.NoError(t, err)
		require.Len(t, hosts, want)
	}
	pstates, err := inventory.ReadPStatesFile(shareddata.Path(t, "energy/pstates.csv"))
	require.NoError(t, err)
	require.Len(t, pstates["taurus"], 13)
	require.Len(t, pstates["reims"], 5)
}

func FuzzRead(f *testing.F) {
	f.Add(fleetHeader + "a,2,8,16,10,20\n")
	f.Add("class,vcpu,mem,machine,mhz,rel_speed,idle_w,full_w\na,1,1,a,900,1,5,9\n")
	f.Add(customersHeader + "b,1,0.5,0.6\n")
	f.Fuzz(func(t *testing.T, text string) {
		pstates, _ := inventory.ReadPStates(strings.NewReader(text))
		if hosts, err := inventory.ReadFleet(strings.NewReader(text), inventory.FleetOptions{PStates: pstates}); err == nil && len(hosts) < 1000 {
			_, err := eco.NewPool(hosts, eco.Options{})
			require.NoError(t, err)
		}
		customers, _ := inventory.ReadCustomers(strings.NewReader(text))
		for _, c := range customers {
			require.Positive(t, c.Floor(1000))
		}
	})
}
