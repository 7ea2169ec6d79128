// Package formattest checks stored JSON against fixtures.
package formattest

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// OpensWhole requires that a T keeps all that the fixture says, and returns it.
func OpensWhole[T any](t *testing.T, fixture string) (value T) {
	t.Helper()
	stored, err := os.ReadFile(fixture)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(stored, &value))
	again, err := json.Marshal(value)
	require.NoError(t, err)
	require.JSONEq(t, string(stored), string(again))
	return value
}
