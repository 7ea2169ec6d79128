package ports

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Left to itself, Linux repeats a port about 140 times among 2,000.
func TestNoPortIsHandedOutTwice(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	chosen := make([]int, 2000)
	var choosing sync.WaitGroup
	for worker := range 4 {
		choosing.Go(func() {
			for i := worker; i < len(chosen); i += 4 {
				var err error
				chosen[i], err = Choose("owner")
				assert.NoError(t, err)
			}
		})
	}
	choosing.Wait()
	distinct := map[int]bool{}
	for _, port := range chosen {
		distinct[port] = true
	}
	assert.Equal(t, len(chosen), len(distinct))
}

func TestOnlyItsOwnerReleasesAClaim(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	owner := filepath.Join(t.TempDir(), "record")
	require.NoError(t, os.WriteFile(owner, nil, 0o600))
	require.True(t, Claim(4000, owner))
	Release(4000, "another")
	assert.False(t, Claim(4000, "another"))
	Release(4000, owner)
	assert.True(t, Claim(4000, "another"))
}
