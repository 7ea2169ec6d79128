// Package testservice finds, for tests, the outside software that .ci/services starts.
package testservice

import (
	"os"
	"testing"
)

// Get returns the value of a TENURE_TEST_* variable. If that is empty it skips
// the test, or fails it under TENURE_REQUIRE_SERVICES=1.
func Get(tb testing.TB, variable string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value == "" {
		if os.Getenv("TENURE_REQUIRE_SERVICES") == "1" {
			tb.Fatalf("%s is not set, but TENURE_REQUIRE_SERVICES is", variable)
		}
		tb.Skipf("needs %s, which .ci/services sets", variable)
	}
	return value
}
