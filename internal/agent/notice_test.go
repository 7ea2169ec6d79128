package agent

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testservice"
)

// metadataServer answers like all three clouds. The first two polls bring
// things that are not a notice, and the third the notice.
func metadataServer(t *testing.T, polls *atomic.Int32) string {
	mux := http.NewServeMux()
	var tokens atomic.Int32
	handle := func(pattern, header, value string, reply func() string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(header) != value {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			fmt.Fprint(w, reply())
		})
	}
	inTurn := func(replies ...string) func() string {
		return func() string { return replies[polls.Add(1)-1] }
	}
	handle("PUT /latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", "21600", func() string { return fmt.Sprint(tokens.Add(1)) })
	mux.HandleFunc("GET /latest/meta-data/spot/instance-action", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case polls.Add(1) == 1:
			w.WriteHeader(http.StatusNotFound)
		case r.Header.Get("X-aws-ec2-metadata-token") != "2": // the first has expired
			w.WriteHeader(http.StatusUnauthorized)
		default:
			fmt.Fprint(w, `{"action": "terminate", "time": "2026-01-01T00:00:00Z"}`)
		}
	})
	handle("GET /computeMetadata/v1/instance/preempted", "Metadata-Flavor", "Google", inTurn("FALSE", "", "TRUE\n"))
	handle("GET /metadata/instance/compute/name", "Metadata", "true", func() string { return "mine" })
	handle("GET /metadata/scheduledevents", "Metadata", "true", inTurn(
		`{"Events": [{"EventType": "Freeze", "Resources": ["mine"]}]}`,
		`{"Events": [{"EventType": "Preempt", "Resources": ["other"]}]}`,
		`{"Events": [{"EventType": "Preempt", "Resources": ["other", "Mine"], "NotBefore": ""}]}`))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func awaitNotice(t *testing.T, cloud, url string) {
	notice, err := WatchNotice(t.Context(), cloud, url, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	select {
	case <-notice:
	case <-time.After(time.Minute):
		t.Fatal("no notice")
	}
}

func TestNotices(t *testing.T) {
	t.Parallel()
	for _, cloud := range []string{"aws", "gcp", "azure"} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			var polls atomic.Int32
			awaitNotice(t, cloud, metadataServer(t, &polls))
			require.EqualValues(t, 3, polls.Load())
		})
	}
}

func TestNoticeFromTheEC2MetadataMock(t *testing.T) {
	awaitNotice(t, "aws", testservice.Get(t, "TENURE_TEST_EC2_METADATA"))
}
