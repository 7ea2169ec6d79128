package boot

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
)

func TestLocate(t *testing.T) {
	for _, c := range []struct{ cloud, bucket, want string }{
		{"aws", "s3://my.data", "https://s3.us-east-1.amazonaws.com/my.data/agents/x"},
		{"aws", "s3://b?region=cn-north-1&prefix=a%20b%2B/", "https://s3.cn-north-1.amazonaws.com.cn/b/a%20b%2B/agents/x"},
		{"gcp", "s3://b?region=auto&endpoint=https://store.example/", "https://store.example/b/agents/x"},
		{"gcp", "gs://b?prefix=team/", "/storage/v1/b/b/o/team%2Fagents%2Fx?alt=media"},
		{"azure", "azblob://c?storage_account=acct", "https://acct.blob.core.windows.net/c/agents/x"},
		{"azure", "file:///mnt/shared", "/mnt/shared/agents/x"},
	} {
		got, err := locate(c.bucket, "agents/x", Machine{Cloud: c.cloud, Region: "us-east-1", Setup: ":"})
		require.NoError(t, err, c.bucket)
		assert.Equal(t, c.want, got.Location)
	}
}

func TestTheLargestSetupFitsEC2(t *testing.T) {
	prefix := "jobs/" + strings.Repeat("j", 32) + "/instances/" + strings.Repeat("i", 48) + "/"
	text, err := Script(drivers.LaunchSpec{Resources: drivers.Resources{GPUs: 1}, MaxLifetime: time.Hour, Boot: drivers.Boot{
		Bucket: "s3://" + strings.Repeat("b", 63) + "?region=ap-southeast-1", Prefix: prefix, Image: "x", CRIU: true,
		Agents: map[string]drivers.AgentBinary{"": {Key: "agents/" + strings.Repeat("a", 64), SHA256: strings.Repeat("a", 64)}},
	}}, Machine{Cloud: "aws", Setup: strings.Repeat("x", 8<<10)})
	require.NoError(t, err)
	assert.Less(t, len(text), 16<<10)
}

func TestUnusableBuckets(t *testing.T) {
	for _, c := range []struct{ cloud, bucket, setup, want string }{
		{"aws", "gs://b", ":", "cannot reach a gs:// bucket; use s3://"},
		{"gcp", "s3://b?region=us-east-1", "", "cannot reach a s3:// bucket"},
		{"gcp", "s3://b", ":", "needs ?region="},
		{"azure", "azblob://c", "", "needs ?storage_account="},
		{"aws", "s3://b?profile=me", "", `setting "profile"`},
		{"aws", "s3://id:hunter2@b", "", "must not hold credentials"},
		{"aws", "s3://b?endpoint=https://id:hunter2@store.example", "", "must not hold credentials"},
		{"aws", "s3://id:hunter2@b/%zz", "", "invalid URL escape"},
	} {
		agents := map[string]drivers.AgentBinary{"": {Key: "x", SHA256: strings.Repeat("a", 64)}}
		_, err := Script(drivers.LaunchSpec{Boot: drivers.Boot{Bucket: c.bucket, Agents: agents}}, Machine{Cloud: c.cloud, Setup: c.setup})
		require.ErrorIs(t, err, drivers.ErrInvalid, c.bucket)
		assert.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
