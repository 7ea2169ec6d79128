package chart

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/plot/plotter"
)

func TestSavePicksTheFormatByExtension(t *testing.T) {
	p := New("a <b> title", "x", "y")
	_, err := Line(p, 9, "series", plotter.XYs{{X: 0, Y: 1}, {X: 1, Y: 2}})
	require.NoError(t, err)
	for name, want := range map[string]string{"a.svg": "a &lt;b&gt; title", "a.PNG": "\x89PNG"} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, Save(p, path))
		saved, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Contains(t, string(saved), want)
	}
	require.ErrorContains(t, Save(p, filepath.Join(t.TempDir(), "a.gif")), ".svg or .png")
}
