package cloudtest

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // the emulators' schemes
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tenure/tenure/internal/testservice"
)

// An Emulator makes an empty bucket on a server that we did not write. It sets
// the environment that opens the bucket, and returns that too, for other processes.
type Emulator func(t *testing.T) (url string, env []string)

func newBucketName() string { return "tenure-" + strings.ToLower(rand.Text()) }

func setEnv(t *testing.T, env ...string) []string {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return env
}

// DummyAWSEnvironment keeps the default credential chain from finding anything real.
func DummyAWSEnvironment(t *testing.T) []string {
	return setEnv(t, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_SESSION_TOKEN=", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_PROFILE=", "AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_CONFIG_FILE=absent", "AWS_SHARED_CREDENTIALS_FILE=absent")
}

func create(t *testing.T, method, url, body string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}

// Moto is an Emulator of S3.
func Moto(t *testing.T) (string, []string) {
	endpoint, name := testservice.Get(t, "TENURE_TEST_MOTO"), newBucketName()
	create(t, http.MethodPut, endpoint+"/"+name, "")
	return "s3://" + name + "?region=us-east-1&use_path_style=true&endpoint=" + endpoint, DummyAWSEnvironment(t)
}

// FakeGCS is an Emulator of Cloud Storage.
func FakeGCS(t *testing.T) (string, []string) {
	endpoint, name := testservice.Get(t, "TENURE_TEST_GCS"), newBucketName()
	create(t, http.MethodPost, endpoint+"/storage/v1/b", `{"name": "`+name+`"}`)
	return "gs://" + name + "?anonymous=true", setEnv(t, "STORAGE_EMULATOR_HOST="+strings.TrimPrefix(endpoint, "http://"))
}

// Azurite is an Emulator of Blob Storage. The container is public, because over HTTP Azurite takes no bearer token.
func Azurite(t *testing.T) (string, []string) {
	address := strings.TrimPrefix(testservice.Get(t, "TENURE_TEST_AZURITE"), "http://")
	url := "azblob://" + newBucketName() + "?storage_account=test&protocol=http&localemu=true&domain=" + address
	env := setEnv(t, "AZURE_STORAGE_ACCOUNT=test", "AZURE_STORAGE_KEY=dGVzdA==")
	bucket, err := blob.OpenBucket(t.Context(), url)
	require.NoError(t, err)
	defer bucket.Close()
	var client *container.Client
	require.True(t, bucket.As(&client))
	_, err = client.Create(t.Context(), &container.CreateOptions{Access: new(container.PublicAccessTypeBlob)})
	require.NoError(t, err)
	return url, env
}
