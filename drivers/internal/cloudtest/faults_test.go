package cloudtest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/gcerrors"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/checkpoint"
)

// gcsAt returns the real GCS client, with handler as the service.
func gcsAt(t *testing.T, handler http.HandlerFunc) *blob.Bucket {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("STORAGE_EMULATOR_HOST", server.Listener.Addr().String())
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	bucket, err := blob.OpenBucket(t.Context(), "gs://jobs")
	require.NoError(t, err)
	t.Cleanup(func() { bucket.Close() })
	return bucket
}

func azureWithoutDNS(t *testing.T) *blob.Bucket {
	var opts container.ClientOptions
	opts.Retry.MaxRetries = -1
	opts.Transport = &http.Client{Transport: &http.Transport{DialContext: func(_ context.Context, _, host string) (net.Conn, error) {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}}}
	client, err := container.NewClientWithNoCredential("http://store.invalid/jobs", &opts)
	require.NoError(t, err)
	bucket, err := azureblob.OpenBucket(t.Context(), client, nil)
	require.NoError(t, err)
	return bucket
}

func TestAnUnreachableBucketHasLostNothing(t *testing.T) {
	forbidden := gcsAt(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	for name, bucket := range map[string]*blob.Bucket{"GCS 403": forbidden, "Azure DNS": azureWithoutDNS(t)} {
		_, err := checkpoint.NewStore(bucket).Restore(t.Context(), checkpoint.ManifestKey("a/", 1), checkpoint.Dirs{Output: t.TempDir()})
		require.ErrorIs(t, err, checkpoint.ErrBucket, name)
		require.NotErrorIs(t, err, checkpoint.ErrCorrupt, name)
		_, err = link.ReadStatus(t.Context(), bucket, "a/")
		require.Equal(t, gcerrors.NotFound, gcerrors.Code(err), name)
	}
}

func TestOneRefusedUploadDoesNotUndoASave(t *testing.T) {
	var uploads atomic.Int32
	bucket := gcsAt(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case !strings.HasPrefix(r.URL.Path, "/upload/"):
			w.WriteHeader(http.StatusNotFound)
		case uploads.Add(1) == 1:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			_, _ = io.WriteString(w, "{}")
		}
	})
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "state"), []byte("x"), 0o600))
	_, err := checkpoint.NewStore(bucket).Save(t.Context(), checkpoint.Dirs{Checkpoint: dir}, checkpoint.SaveOptions{Prefix: "a/"})
	require.NoError(t, err)
	require.EqualValues(t, 3, uploads.Load(), "the pack twice, and the manifest")
}
