package input_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/input"
)

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.String()
}

func zstandard(t *testing.T, text string) string {
	w, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return string(w.EncodeAll([]byte(text), nil))
}

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	for _, saved := range []string{"é1", "\ufeffé1", "\xff\xfe\xe9\x001\x00", "\xfe\xff\x00\xe9\x001", gzipped(t, "\ufeffé1"), zstandard(t, "é1")} {
		text, err := input.ReadAll(strings.NewReader(saved), 100)
		require.NoError(t, err)
		require.Equal(t, "é1", string(text))
	}
}

func TestTheLimitIsOnDecompressedBytes(t *testing.T) {
	text := strings.Repeat("x", 100_000)
	for _, saved := range []string{text, gzipped(t, text), zstandard(t, text)} {
		_, err := input.ReadAll(strings.NewReader(saved), 100_000)
		require.NoError(t, err)
		_, err = input.ReadAll(strings.NewReader(saved), 99_999)
		require.ErrorIs(t, err, input.ErrTooLarge)
	}
}

func TestACutArchiveIsAnErrorThatNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cut")
	for _, saved := range []string{gzipped(t, "some text"), zstandard(t, "some text")} {
		require.NoError(t, os.WriteFile(path, []byte(saved[:len(saved)-3]), 0o600))
		_, err := input.File(path, func(r io.Reader) ([]byte, error) { return input.ReadAll(r, 100) })
		require.ErrorContains(t, err, path+": ")
	}
}
