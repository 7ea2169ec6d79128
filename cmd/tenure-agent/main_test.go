package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/link"
)

func TestExitStatus(t *testing.T) {
	bucket, err := link.BucketURL(t.TempDir())
	require.NoError(t, err)
	for _, c := range []struct {
		args   []string
		status int
		output string
	}{
		{[]string{"--bucket", bucket, "--max-lifetime", "50ms"}, 0, "lifetime reached"},
		{[]string{"--help"}, 0, "-metadata-url"},
		{[]string{"--bucket", "ftp://x"}, 1, "opening the bucket"},
		{nil, 2, "needs --bucket"},
		{[]string{"--bucket", bucket, "--notice", "ibm"}, 2, "unknown notice"},
		{[]string{"--bucket", bucket, "--max-lifetime", "-1h"}, 2, "negative"},
	} {
		var stderr strings.Builder
		require.Equal(t, c.status, run(append(c.args, "--dir", t.TempDir()), &stderr), c.args)
		require.Contains(t, stderr.String(), c.output)
	}
}
