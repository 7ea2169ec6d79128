package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco/inventory"
)

// madeUpServers has 40 servers, whose watts at full load rise by 2% from one to the next.
func madeUpServers() string {
	table := "model,threads,mem_gb,w0,w10,w20,w30,w40,w50,w60,w70,w80,w90,w100\n"
	for i := range 40 {
		table += fmt.Sprintf("m%d,256,16,%d,200,210,220,230,240,250,260,270,280,%d\n", i, 50+i, 300+6*i)
	}
	return table
}

func TestFleetsAreSeededAndNearTiesAlike(t *testing.T) {
	t.Parallel()
	servers, err := readServers(strings.NewReader(madeUpServers()))
	require.NoError(t, err)
	for seed := range uint64(30) {
		file := generate(servers, seed)
		require.Equal(t, file, generate(servers, seed))
		require.NotEqual(t, file, generate(servers, seed+1))
		hosts, err := inventory.ReadFleet(bytes.NewReader(file), inventory.FleetOptions{})
		require.NoError(t, err)
		require.GreaterOrEqual(t, 256*len(hosts), leastCPUs)
		if isNearTie(seed) {
			require.InEpsilon(t, hosts[0].Class.WattsPerCPU(0), hosts[len(hosts)-1].Class.WattsPerCPU(0), nearTie)
		}
	}
}

func TestReportsEveryFleet(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := experiment{servers: filepath.Join(dir, "servers.csv"), traces: []string{filepath.Join(dir, "vms.csv")}, save: dir, first: 7, count: 2}
	require.NoError(t, os.WriteFile(e.servers, []byte(madeUpServers()), 0o600))
	// The one VM that fits fills a host, so the best placers meet the bound.
	require.NoError(t, os.WriteFile(e.traces[0], []byte("cpu,mem,arrival,lifetime\n256,1,0,3600\n300,1,3600,60\n"), 0o600))
	var out strings.Builder
	require.NoError(t, e.run(t.Context(), &out))
	require.Regexp(t, `fleet 7: \+0.0% on efficient-first, .* 1 against 1 rejected; 1.000 times the bound`, out.String())
	require.Contains(t, out.String(), "over 1% above on 0 and more rejections on 0 of 2")
	require.FileExists(t, filepath.Join(dir, "fleet-8.csv"))
}
