package logfile

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReaderMissesNothingAcrossRotations(t *testing.T) {
	path := filepath.Join(t.TempDir(), Name)
	reader := NewReader(path)
	var written, read bytes.Buffer
	_, err := io.Copy(&read, reader)
	require.NoError(t, err, "there is no log yet")

	log, _, err := Append(path)
	require.NoError(t, err)
	defer log.Close()
	random := rand.NewChaCha8([32]byte{})
	for round := range 10 {
		_, err := io.CopyN(io.MultiWriter(log, &written), random, Limit/3+int64(round))
		require.NoError(t, err)
		require.NoError(t, Rotate(path))
		assert.LessOrEqual(t, size(path), int64(Limit))
		if round%2 == 1 {
			_, err = io.Copy(&read, reader)
			require.NoError(t, err)
		}
	}
	assert.True(t, bytes.Equal(written.Bytes(), read.Bytes()), "read %d bytes of %d", read.Len(), written.Len())

	kept, err := io.ReadAll(NewReader(path))
	require.NoError(t, err)
	assert.Greater(t, len(kept), Limit)
	assert.True(t, bytes.HasSuffix(written.Bytes(), kept))
}

func TestAFloodIsNotKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), Name)
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 20*Limit))
	require.NoError(t, Rotate(path))
	assert.LessOrEqual(t, size(path)+size(path+oldSuffix), int64(2*Limit+block))
}
