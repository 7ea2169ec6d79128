package drain

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
)

type riskFunc = func(context.Context, drivers.Instance) string

// start also returns the file that takes standard error.
func start(t *testing.T, sources ...string) (riskFunc, string, error) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	t.Cleanup(func() { stderr.Close() })
	var flag Flag
	cmd := new(cobra.Command)
	cmd.SetContext(t.Context())
	cmd.SetErr(stderr)
	flag.Define(cmd)
	for _, source := range sources {
		require.NoError(t, cmd.Flags().Set("health", source))
	}
	risk, err := flag.Start(cmd)
	return risk, stderr.Name(), err
}

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// redfish serves one system of the given health, and returns its address as a source.
func redfish(t *testing.T, health string) (source string, setHealth func(string)) {
	var current atomic.Pointer[string]
	current.Store(&health)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"Systems":{"@odata.id":"/system"},"Name":"System","Status":{"Health":%q}}`, *current.Load())
	}))
	t.Cleanup(server.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server.URL + "?every=10ms&ca=" + ca, func(health string) { current.Store(&health) }
}

func awaitReason(t *testing.T, risk riskFunc, instance drivers.Instance, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return risk(t.Context(), instance) == want }, 30*time.Second, 5*time.Millisecond, "want %q", want)
}

func TestAControllerDrainsOnlyItsMachine(t *testing.T) {
	t.Parallel()
	remote, setHealth := redfish(t, "Warning")
	local, _ := redfish(t, "Critical")
	risk, stderr, err := start(t, "192.0.2.1="+remote, "i-2="+remote+"&level=critical", local)
	require.NoError(t, err)
	byAddress, byID := drivers.Instance{ID: "i-1", Addresses: []string{"192.0.2.1"}}, drivers.Instance{ID: "i-2"}

	require.Equal(t, "192.0.2.1: System, reported as warning", risk(t.Context(), byAddress))
	require.Empty(t, risk(t.Context(), byID))
	require.Equal(t, "localhost: System, reported as critical", risk(t.Context(), drivers.Instance{Addresses: []string{"127.0.0.1"}}))
	require.Empty(t, contents(t, stderr))

	setHealth("Critical")
	awaitReason(t, risk, byID, "i-2: System, reported as critical")
	setHealth("OK")
	awaitReason(t, risk, byAddress, "")

	for range 2 {
		require.Empty(t, risk(t.Context(), drivers.Instance{ID: "i-3"}))
	}
	require.Equal(t, 1, strings.Count(contents(t, stderr), "no source tells of the one known as i-3"))
}

func TestAControllerThatFailsStopsNoWork(t *testing.T) {
	t.Parallel()
	source, _ := redfish(t, "Critical")
	untrusted, _, _ := strings.Cut(source, "?")
	risk, stderr, err := start(t, "a="+untrusted)
	require.NoError(t, err)
	require.Empty(t, risk(t.Context(), drivers.Instance{ID: "a"}))
	require.Contains(t, contents(t, stderr), "a is not judged until its controller answers")
}

func TestBadSources(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"sensor.txt":                   "a source is",
		"https://me:hunter2@127.0.0.1": "TENURE_BMC_PASSWORD",
		"https://me:hunter2@[":         "a source is",
		"ipmi://?ca=x":                 `no parameter "ca"`,
		"ipmi://?level=ok":             "warning or critical",
		"ipmi://?every=0":              "every is a duration",
		"a=kube://batch":               "takes no MACHINE=",
	} {
		_, _, err := start(t, source)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	risk, _, err := start(t)
	require.NoError(t, err)
	require.Nil(t, risk)
}
