package bmc_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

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
		"/m/1":               `{"LogServices":{ID:"/m/1/l"}}`,
		"/m/1/l":             `{"Members":[{ID:"/l/Sel"},{ID:"/l/Audit"}]}`,
		"/l/Sel":             `{"Entries":{ID:"/l/Sel/Entries"}}`,
		"/l/Audit":           `{"Entries":{ID:"/l/Audit/Entries"}}`,
		"/l/Audit/Entries":   `{"Members":[{ID:"/a","Message":"login failed"}]}`,
		"/l/Sel/Entries":     `{"Members":[{ID:"/e/1","Message":"first"}],"Members@odata.nextLink":"/l/Sel/Entries?p=2"}`,
		"/l/Sel/Entries?p=2": `{"Members":[{ID:"/e/2"}],"Members@odata.nextLink":"/l/Sel/Entries"}`,
		"/e/2":               `{ID:"/e/2","Message":"second"}`,
	})
	snapshot, err := poller.Poll(t.Context())
	require.NoError(t, err)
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
