// Package testbucket makes, for tests, buckets in the emulators that .ci/services starts.
package testbucket

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // the three schemes that New opens
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tenure/tenure/internal/testservice"
)

// A Bucket is new and empty. Child processes can open its URL too.
type Bucket struct {
	*blob.Bucket
	URL string
}

// emulators set dummy credentials in the environment, and return the URL's query.
var emulators = map[string]func(t *testing.T, name string) string{"s3": s3, "gs": gcs, "azblob": azure}

// New makes a bucket of the scheme "s3", "gs" or "azblob".
func New(t *testing.T, scheme string) Bucket {
	name := "test-" + strings.ToLower(rand.Text())
	url := scheme + "://" + name + emulators[scheme](t, name)
	bucket, err := blob.OpenBucket(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { bucket.Close() })
	var client *container.Client
	if bucket.As(&client) {
		_, err := client.Create(t.Context(), nil)
		require.NoError(t, err)
	}
	return Bucket{bucket, url}
}

// Each runs test on a new bucket of each scheme.
func Each(t *testing.T, test func(*testing.T, Bucket)) {
	for scheme := range emulators {
		t.Run(scheme, func(t *testing.T) { test(t, New(t, scheme)) })
	}
}

func s3(t *testing.T, name string) string {
	endpoint := testservice.Get(t, "TENURE_TEST_MOTO")
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	send(t, http.MethodPut, endpoint+"/"+name, "")
	return "?region=us-east-1&use_path_style=true&endpoint=" + endpoint
}

func gcs(t *testing.T, name string) string {
	endpoint := testservice.Get(t, "TENURE_TEST_GCS")
	t.Setenv("STORAGE_EMULATOR_HOST", strings.TrimPrefix(endpoint, "http://"))
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(endpoint, "http://"))
	send(t, http.MethodPost, endpoint+"/storage/v1/b?project=test", `{"name": "`+name+`"}`)
	return ""
}

func azure(t *testing.T, _ string) string {
	endpoint := testservice.Get(t, "TENURE_TEST_AZURITE")
	t.Setenv("AZURE_STORAGE_ACCOUNT", "test")
	t.Setenv("AZURE_STORAGE_KEY", "dGVzdA==")
	return "?storage_account=test&protocol=http&localemu=true&domain=" + strings.TrimPrefix(endpoint, "http://")
}

func send(t *testing.T, method, url, body string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}
