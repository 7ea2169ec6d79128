package bmc_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/health"
	"github.com/tenure/tenure/sched/health/bmc"
)

// serve answers with pages, in which ID: stands for the key of a link. A page that is a URL redirects.
func serve(t *testing.T, pages map[string]string) bmc.Redfish {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, found := pages[r.URL.RequestURI()]
		switch user, password, _ := r.BasicAuth(); {
		case user != "monitor" || password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			http.NotFound(w, r)
		case page == "403":
			w.WriteHeader(http.StatusForbidden)
		case strings.HasPrefix(page, "http"):
			http.Redirect(w, r, page, http.StatusFound)
		default:
			_, _ = io.WriteString(w, strings.ReplaceAll(page, "ID:", `"@odata.id":`))
		}
	}))
	t.Cleanup(server.Close)
	return bmc.Redfish{URL: server.URL, User: "monitor", Password: "hunter2", Client: server.Client()}
}

func TestRedfishWalk(t *testing.T) {
	poller := serve(t, map[string]string{
		"/redfish/v1/":       `{"Chassis":{ID:"/c"},"Systems":{ID:"/s"},"Managers":{ID:"/m"}}`,
		"/c":                 `{"Members":[{ID:"/c/old"},{ID:"/c/new"}]}`,
		"/c/old":             `{ID:"/c/old","Thermal":{ID:"/c/old/t"},"Power":{ID:"/absent"},"Sensors":{ID:"/c/old/s"}}`,
		"/c/old/t":           `{"Fans":[{"Name":"Fan","Reading":900}]}`,
		"/c/old/s":           `{"Members":[{"Name":"the same fan","Reading":900}]}`,
		"/c/new":             `{ID:"/c/new","Sensors":{ID:"/c/new/s"}}`,
		"/c/new/s":           `{"Members":[{ID:"/c/new/s/1"}]}`,
		"/c/new/s/1":         `{"Name":"Inlet","Reading":21}`,
		"/s":                 `{"Members":[{ID:"/s/1"}]}`,
		"/s/1":               `{ID:"/s/1","Name":"System","Status":{"HealthRollup":"Warning"}}`,
		"/m":                 `{"Members":[{ID:"/m/1"}]}`,
		"/m/1":               `{"LogServices":{ID:"/m/1/l"},"Status":{"Health":"Critical"}}`,
		"/m/1/l":             `{"Members":[{ID:"/l/Sel"},{ID:"/l/Audit"}]}`,
		"/l/Sel":             `{"Entries":{ID:"/l/Sel/Entries"}}`,
		"/l/Audit":           `{"Entries":{ID:"/l/Audit/Entries"}}`,
		"/l/Audit/Entries":   `{"Members":[{ID:"/a","Message":"login failed"}]}`,
		"/l/Sel/Entries":     `{"Members":[{ID:"/e/1","Message":"first"}],"Members@odata.nextLink":"/l/Sel/Entries?p=2"}`,
		"/l/Sel/Entries?p=2": `{"Members":[{ID:"/e/2"}],"Members@odata.nextLink":"/l/Sel/Entries"}`,
		"/e/2":               `{ID:"/e/2","Message":"second"}`,
	})
	var log strings.Builder
	poller.Logger = slog.New(slog.NewTextHandler(&log, nil))
	snapshot, err := poller.Poll(t.Context())
	require.NoError(t, err)
	for _, warning := range []string{"/absent is not judged", "own health is Critical", "are not read: Audit"} {
		require.Contains(t, log.String(), warning)
	}
	var found []string
	for _, sensor := range snapshot.Sensors {
		found = append(found, sensor.Name)
	}
	for _, event := range snapshot.Events {
		found = append(found, event.Message)
	}
	require.Equal(t, []string{"Fan", "Inlet", "System", "first", "second"}, found)

	poller.Password = "wrong"
	_, err = poller.Poll(t.Context())
	require.ErrorContains(t, err, "401")
}

func TestRedfishPasswordStaysWithItsHost(t *testing.T) {
	other := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was asked") }))
	defer other.Close()
	for _, root := range []string{`{"Chassis":{ID:"` + other.URL + `/c"}}`, other.URL} {
		_, err := serve(t, map[string]string{"/redfish/v1/": root}).Poll(t.Context())
		require.ErrorContains(t, err, "refusing a link")
	}
	_, err := bmc.Redfish{URL: strings.Replace(other.URL, "//", "//monitor:hunter2@", 1)}.Poll(t.Context())
	require.Error(t, err)
	require.NotContains(t, err.Error(), "hunter2")
}

func TestRedfishFindsTroubleWhereverItIs(t *testing.T) {
	const bad, entry = `{"Name":"bad","Status":{"Health":"Critical"}}`, `{"Members":[{ID:"/e","Severity":"Critical","Created":"2025-03-04T12:00:00Z"}]}`
	list := func(at string) string { return `{"Members":[{ID:"` + at + `","Name":"only a summary"}]}` }
	for name, pages := range map[string]map[string]string{
		"a supply":  {"/m": `{"PowerSubsystem":{ID:"/a"}}`, "/a": `{"PowerSupplies":{ID:"/b"}}`, "/b": list("/c"), "/c": bad},
		"a fan":     {"/m": `{"ThermalSubsystem":{ID:"/a"}}`, "/a": `{"Fans":{ID:"/b"}}`, "/b": list("/c"), "/c": bad},
		"a DIMM":    {"/m": `{"Memory":{ID:"/a"}}`, "/a": list("/b"), "/b": bad},
		"a drive":   {"/m": `{"Storage":{ID:"/a"}}`, "/a": list("/b"), "/b": `{"Drives":[{ID:"/absent"},{ID:"/c"}]}`, "/c": bad},
		"a sensor":  {"/m": `{"Thermal":{ID:"/t"},"Sensors":{ID:"/a"}}`, "/t": `{"Fans":[{"Reading":900}]}`, "/a": list("/b"), "/b": bad},
		"any log":   {"/m": `{"LogServices":{ID:"/a"}}`, "/a": list("/Log1"), "/Log1": `{"Entries":{ID:"/Log1/Entries"}}`, "/Log1/Entries": entry},
		"a refusal": {"/m": `{"Processors":{ID:"/a"}}`, "/a": `{"Members":[{ID:"/denied"},{ID:"/b"}]}`, "/denied": "403", "/b": bad},
	} {
		for _, kind := range []string{"Chassis", "Systems"} {
			pages["/redfish/v1/"], pages["/all"] = `{"`+kind+`":{ID:"/all"}}`, list("/m")
			var log strings.Builder
			poller := serve(t, pages)
			poller.Logger = slog.New(slog.NewTextHandler(&log, nil))
			snapshot, err := poller.Poll(t.Context())
			require.NoError(t, err, name)
			snapshot.Time = time.Date(2025, 3, 4, 12, 0, 0, 0, time.UTC)
			require.Equal(t, health.Critical, health.Assess(health.Node{Snapshots: []health.Snapshot{snapshot}}, snapshot.Time, health.Options{}).Level, name)
			require.Equal(t, name == "a refusal" || name == "a drive", strings.Contains(log.String(), "not judged"), name)
		}
	}
}
