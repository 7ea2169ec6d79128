package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLoopConverges(t *testing.T) {
	var out strings.Builder
	r, err := run(t.Context(), &out)
	require.NoError(t, err)
	for _, event := range []string{"power-on", "power-off", "MHz", " gets ", " moves ", "migrate on new-1 failed", "power-on on old-1 failed", "is gone"} {
		require.Contains(t, out.String(), event)
	}
	hostOf := map[string]string{}
	for _, h := range r.scheduler.Hosts() {
		require.Equal(t, r.dc.on[h.Name], h.On, h.Name)
		require.Equal(t, len(h.VMs) > 0, h.On, h.Name)
		for _, id := range h.VMs {
			require.Equal(t, r.dc.running[id].host, h.Name, id)
			hostOf[id] = h.Name
		}
	}
	require.Len(t, hostOf, 4)
	require.NotEqual(t, hostOf["db-a"], hostOf["db-b"])
	require.NotEqual(t, "new-1", hostOf["cad"])
}
