package app

import (
	"testing"

	"github.com/tenure/tenure/internal/format/formattest"
)

func TestAnApplicationWithEveryFieldOpensWhole(t *testing.T) {
	formattest.OpensWhole[manifest](t, "testdata/format1/app-every-field.json")
}
