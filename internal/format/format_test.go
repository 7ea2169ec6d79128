package format_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
)

func TestCheck(t *testing.T) {
	require.NoError(t, format.Check("the model", 1, 2))
	require.NoError(t, format.Check("the model", 2, 2))
	require.ErrorIs(t, format.Check("the model", 3, 2), format.ErrNewer)
	require.EqualError(t, format.Check("the model", 0, 2), "the model has no format version")
}
