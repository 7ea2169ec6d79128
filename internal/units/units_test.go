package units_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/units"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "2d": 48 * time.Hour, " 1.5D ": 36 * time.Hour, "1d30m": 1470 * time.Minute, "-1d": -24 * time.Hour, "0": 0,
	} {
		got, err := units.ParseDuration(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "10", "d", "1.2.3d", "1,5h", "999999d", "2 days"} {
		_, err := units.ParseDuration(text)
		require.ErrorContains(t, err, "is not a duration", text)
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"512MiB": 512 << 20, "1.5 GB": 1_500_000_000, "4gib": 4 << 30, "7": 7} {
		got, err := units.ParseBytes(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "1,5GB", "9EiB", "lots"} {
		_, err := units.ParseBytes(text)
		require.ErrorContains(t, err, "is not a size", text)
	}
}
