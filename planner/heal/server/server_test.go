package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
	"github.com/tenure/tenure/planner/heal/server"
)

func TestMain(m *testing.M) { healtest.Main(m) }

const shop = `tosca_definitions_version: tosca_simple_yaml_1_3
template_name: shop
topology_template:
  node_templates:
    db: {type: tosca.nodes.Root}
    web: {type: tosca.nodes.Root, requirements: [dependency: db]}
`

// A client calls a handler directly, by default as a program on the same machine.
type client struct {
	t                 *testing.T
	server            *server.Server
	host, peer        string
	origin, authority string
}

func newClient(t *testing.T, opts server.Options) client {
	s, err := server.New(opts)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return client{t: t, server: s}
}

func (c client) expect(status int, method, path, body string) string {
	c.t.Helper()
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.Host, request.RemoteAddr = cmp.Or(c.host, "localhost:8080"), cmp.Or(c.peer, "127.0.0.1:50000")
	request.Header.Set("Origin", c.origin)
	request.Header.Set("Authorization", c.authority)
	response := httptest.NewRecorder()
	c.server.ServeHTTP(response, request)
	require.Equal(c.t, status, response.Code, "%s %s: %s", method, path, response.Body)
	return response.Body.String()
}

func TestModelManagerRoutes(t *testing.T) {
	c := newClient(t, server.Options{MaxApps: 1})
	assert.JSONEq(t, `{"apps":[]}`, c.expect(200, "GET", "/mm", ""))
	c.expect(201, "POST", "/mm", shop)
	c.expect(409, "POST", "/mm", shop)
	c.expect(507, "POST", "/mm", strings.Replace(shop, "shop", "another", 1))
	assert.JSONEq(t, `{"parallelSteps":[],"steps":[]}`, c.expect(200, "GET", "/mm/shop/psteps", ""))

	c.expect(200, "PUT", "/mm/shop", `{"target": {"*": "started"}}`)
	c.expect(200, "PUT", "/mm/shop", "\ufeff"+`{"current": {"web": "started", "db": "stopped"}}`)
	assert.JSONEq(t, `{"cost": 3, "optimal": true, "plan": [
		{"node": "web", "interface": "Lifecycle", "operation": "stop"},
		{"node": "db", "interface": "Lifecycle", "operation": "restart"},
		{"node": "web", "interface": "Lifecycle", "operation": "restart"}]}`, c.expect(200, "GET", "/mm/shop/plan", ""))

	assert.Contains(t, c.expect(400, "PUT", "/mm/shop", `{"current": {"cache": "started"}}`), "no node")
	c.expect(400, "PUT", "/mm/shop", `{"present": {}}`)
	c.expect(200, "PUT", "/mm/shop/plan", `{"target": {"web": "started", "db": "stopped"}}`)
	assert.Contains(t, c.expect(422, "GET", "/mm/shop/plan", ""), "unreachable")

	c.expect(200, "DELETE", "/mm/shop", "")
	c.expect(404, "GET", "/mm/shop/plan", "")
	assert.Contains(t, c.expect(400, "POST", "/mm", strings.Replace(shop, "template_name", "description", 1)), "template_name")
}

// The published Orchestrator's loop: run the next parallel step, report the state, and ask again.
func TestSoftcareIsDeployedStepByStep(t *testing.T) {
	template, err := os.ReadFile(shareddata.Path(t, "tosca/softcare/data/examples/softcare-byon/POST-body.yaml"))
	require.NoError(t, err)
	c := newClient(t, server.Options{})
	c.expect(201, "POST", "/mm", string(template))
	current, steps := map[string]string{}, [][]string{}
	for range 4 {
		body, _ := json.Marshal(map[string]map[string]string{"current": current, "target": {"*": "started"}})
		c.expect(200, "PUT", "/mm/SoftcareApp", string(body))
		var reply struct{ ParallelSteps []struct{ Node string } }
		require.NoError(t, json.Unmarshal([]byte(c.expect(200, "GET", "/mm/SoftcareApp/psteps", "")), &reply))
		var step []string
		for _, action := range reply.ParallelSteps {
			current[action.Node], step = "started", append(step, action.Node)
		}
		steps = append(steps, step)
	}
	for i, want := range [][]string{{"ForumDB", "SoftcareDB"}, {"Forum", "SoftcareWS"}, {"Softcare_dashboard"}, {}} {
		assert.ElementsMatch(t, want, steps[i])
	}
}

func TestAdmission(t *testing.T) {
	open, guarded := newClient(t, server.Options{}).server, newClient(t, server.Options{Token: "sesame", Hosts: []string{"mm.example"}}).server
	const afar = "192.0.2.1:50000"
	for want, clients := range map[int][]client{
		http.StatusOK: {
			{server: open, host: "[::1]:8080", peer: "[::1]:50000"},
			{server: open, origin: "http://localhost:8080"},
			{server: guarded, host: "MM.example", peer: afar, authority: "bearer sesame"},
		},
		http.StatusForbidden: {
			{server: open, host: "rebound.example:8080"},
			{server: open, origin: "http://localhost:9090"},
			{server: open, origin: "null"},
			{server: open, peer: afar},
			{server: guarded, host: "other.example", authority: "Bearer sesame"},
		},
		http.StatusUnauthorized: {
			{server: guarded},
			{server: guarded, authority: "Bearer sesam"},
			{server: guarded, authority: "Basic sesame"},
		},
	} {
		for _, c := range clients {
			c.t = t
			c.expect(want, "GET", "/mm", "")
		}
	}
}

func TestUnknownRoutesAnswerInJSON(t *testing.T) {
	c := newClient(t, server.Options{})
	assert.JSONEq(t, `{"error": "there is no route /appstore"}`, c.expect(404, "GET", "/appstore", ""))
	assert.JSONEq(t, `{"error": "/mm/shop takes PUT, DELETE, not GET"}`, c.expect(405, "GET", "/mm/shop", ""))
	assert.Contains(t, c.expect(404, "POST", "/apps", shop), "--orchestrate")
	assert.Contains(t, c.expect(404, "GET", "/apps/shop", ""), "--orchestrate")
}

func TestBodyLimit(t *testing.T) {
	c := newClient(t, server.Options{MaxBody: int64(len(shop))})
	c.expect(413, "POST", "/mm", shop+"\n")
	c.expect(201, "POST", "/mm", shop)
	c.expect(413, "PUT", "/mm/shop", strings.Repeat(" ", 1000)+"{}")
}

func TestAPostedTemplateCannotImportFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "private.yaml")
	require.NoError(t, os.WriteFile(path, []byte("tosca_definitions_version: [confidential"), 0o600))
	reply := newClient(t, server.Options{}).expect(201, "POST", "/mm", shop+fmt.Sprintf("imports: [%q]\n", path))
	assert.Contains(t, reply, "private.yaml", "it is a warning, where reading the file would be an error")
}

func TestOrchestrator(t *testing.T) {
	program := healtest.Program(t)
	manager, err := app.New(t.TempDir(), app.Options{})
	require.NoError(t, err)
	_, err = server.New(server.Options{Orchestrator: manager})
	require.ErrorContains(t, err, "needs a token")

	t.Cleanup(func() { _ = manager.Down(context.Background(), "shop") })
	c := newClient(t, server.Options{Orchestrator: manager, Token: "sesame"})
	properties, _ := json.Marshal(map[string]any{"command": program.Command, "env": program.Env, "check": map[string]bool{"tcp": true}})
	runnable := strings.ReplaceAll(shop, "Root", "Root, properties: "+string(properties))
	c.expect(401, "POST", "/apps", runnable)
	c.authority = "Bearer sesame"
	assert.Contains(t, c.expect(400, "POST", "/apps", shop), "command or image")
	c.expect(400, "POST", "/apps", strings.Replace(runnable, `"tcp":true`, `"http":"health"`, 1))
	assert.Contains(t, c.expect(400, "POST", "/apps", "name: shop\nservices: {db: {command: sleep 600}}"), "no Compose files")
	c.expect(404, "GET", "/apps/shop", "")

	c.expect(202, "POST", "/apps", runnable)
	c.expect(409, "POST", "/apps", runnable)
	var status app.Status
	for began := time.Now(); !status.Converged && time.Since(began) < healtest.Patience; time.Sleep(20 * time.Millisecond) {
		require.NoError(t, json.Unmarshal([]byte(c.expect(200, "GET", "/apps/shop", "")), &status))
	}
	assert.Equal(t, status.Components[0].Address, healtest.Get(t, status.Components[1].Address, "/env/DB_ADDRESS"))
	assert.JSONEq(t, `{"apps":["shop"]}`, c.expect(200, "GET", "/apps", ""))
	c.expect(200, "DELETE", "/apps/shop", "")
	assert.Empty(t, healtest.Running(program))
	c.expect(404, "DELETE", "/apps/shop", "")
}
