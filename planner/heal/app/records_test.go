//go:build unix

package app_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
)

// serveEngine answers for one running container, in the shape of Docker's API.
func serveEngine(t *testing.T, socket, hash, image string) {
	routes := http.NewServeMux()
	for route, reply := range map[string]string{
		"/containers/json": `[{"Id": "c1", "State": "running"}]`,
		"/images/":         `{"Id": "` + image + `"}`,
		"/containers/c1/json": `{"Id": "c1", "Name": "/shop-db-1", "Image": "` + image + `", "State": {"Status": "running"},
			"Config": {"Labels": {"com.docker.compose.config-hash": "` + hash + `"}},
			"NetworkSettings": {"Ports": {"5432/tcp": [{"HostIp": "0.0.0.0", "HostPort": "15432"}]}}}`,
	} {
		routes.HandleFunc("GET "+route, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) })
	}
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}}
	server.Start()
	t.Cleanup(server.Close)
}

// The fixture is a state folder in which containers, steps and scripts have their first format.
func TestStoredContainersStepsAndScripts(t *testing.T) {
	dir, err := os.MkdirTemp("", "state") // short enough for a socket
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/records1")))
	path, socket := filepath.Join(dir, "apps/shop/app.json"), filepath.Join(dir, "engine")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(text, []byte("/run/engine.sock"), []byte(socket), 1), 0o600))
	var container struct{ Label, Image string }
	text, err = os.ReadFile(filepath.Join(dir, "apps/shop/components/db/container.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &container))
	serveEngine(t, socket, container.Label, container.Image)

	manager, err := app.New(dir, app.Options{})
	require.NoError(t, err)
	for name, want := range map[string][]heal.ComponentStatus{
		"shop": {
			{Name: "db", State: "started", Address: "127.0.0.1:15432", Detail: "container shop-db-1"},
			{Name: "seed", State: "started", Detail: "completed"},
		},
		"site": {
			{Name: "vm", State: "booted", Address: "127.0.0.1"},
			{Name: "web", State: "stopped", Address: "127.0.0.1", Detail: "the processes that its script started have ended"},
		},
	} {
		status, err := manager.Status(t.Context(), name)
		require.NoError(t, err)
		assert.Equal(t, want, status.Components)
	}
}
