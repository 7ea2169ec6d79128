package app_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
)

func TestSweepEndsAStrayAndLeavesTheComponents(t *testing.T) {
	t.Parallel()
	dir, db := t.TempDir(), component(healtest.Program(t), "db")
	manager := newManager(t, dir, heal.Options{})
	db.Location = "local://"
	before := start(t, manager, db)
	providers, err := filepath.Glob(filepath.Join(dir, "apps", "shop", "providers", "*"))
	require.NoError(t, err)
	cloud, err := drivers.Open(t.Context(), db.Location, drivers.OpenOptions{Dir: providers[0]})
	require.NoError(t, err)
	listed, err := cloud.List(t.Context(), nil)
	require.NoError(t, err)
	bucket, err := link.BucketURL(t.TempDir())
	require.NoError(t, err)
	_, err = cloud.Launch(t.Context(), drivers.LaunchSpec{ID: "stray", Market: listed[0].Market, Tags: listed[0].Tags, Boot: drivers.Boot{Bucket: bucket}})
	require.NoError(t, err)

	swept, err := manager.Sweep(t.Context(), false)
	require.NoError(t, err)
	require.Len(t, swept, 1)
	stray, err := cloud.Get(t.Context(), "stray")
	require.NoError(t, err)
	require.Equal(t, drivers.StateEnded, stray.State)
	require.Equal(t, before, start(t, manager, db))
}
