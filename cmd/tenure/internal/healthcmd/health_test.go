package healthcmd_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/healthcmd"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(cli.Main(healthcmd.Commands()...)) }})
}

func TestScripts(t *testing.T) {
	pages := map[string]string{
		"/redfish/v1/": `{"Systems":{"@odata.id":"/systems"}}`,
		"/systems":     `{"Members":[{"@odata.id":"/system"}]}`,
		"/system":      `{"@odata.id":"/system","Name":"System","Status":{"Health":"Critical"}}`,
	}
	redfish := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, pages[r.URL.Path])
	}))
	t.Cleanup(redfish.Close)

	// Node a fails every third day, and b once.
	outages := []byte("node,start,end\nb,2025-01-01,2025-01-02\n")
	for day := 1; day < 60; day += 3 {
		start := time.Date(2025, 1, day, 6, 0, 0, 0, time.UTC)
		outages = fmt.Appendf(outages, "a,%s,%s\n", start.Format(time.RFC3339), start.Add(time.Hour).Format(time.RFC3339))
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("BMC", redfish.Listener.Addr().String())
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: redfish.Certificate().Raw})
		if err := os.WriteFile(filepath.Join(env.WorkDir, "bmc.pem"), certificate, 0o600); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(env.WorkDir, "outages.csv"), outages, 0o600)
	}})
}
