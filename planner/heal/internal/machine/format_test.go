package machine

import (
	"testing"

	"github.com/tenure/tenure/internal/format/formattest"
)

func TestFormat1OpensWhole(t *testing.T) {
	formattest.OpensWhole[slotRecord](t, "testdata/format1/slot.json")
}
