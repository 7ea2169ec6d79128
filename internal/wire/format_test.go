package wire_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format/formattest"
	"github.com/tenure/tenure/internal/wire"
)

// The fixtures have every field, since an agent may outlive the release that started it.
func TestOrdersAndHeartbeatsOpenWhole(t *testing.T) {
	control := formattest.OpensWhole[wire.Control](t, "testdata/format2/control.json")
	require.Equal(t, 2, control.LeastFormat())
	formattest.OpensWhole[wire.Status](t, "testdata/format1/status.json")
}
