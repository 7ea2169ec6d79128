package container

import (
	"testing"

	"github.com/tenure/tenure/internal/format/formattest"
)

func TestFormat1OpensWhole(t *testing.T) {
	formattest.OpensWhole[state](t, "testdata/format1/container.json")
}
