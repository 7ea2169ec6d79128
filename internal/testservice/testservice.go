// Package testservice finds, for tests, the outside software that .ci/services starts.
package testservice

import (
	"os"
	"testing"
)

// Get returns the value of a TENURE_TEST_* variable, and calls Missing if it is empty.
func Get(tb testing.TB, variable string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value == "" {
		Missing(tb, variable+", which .ci/services sets")
	}
	return value
}

// Missing skips a test for want of something, or fails it under TENURE_REQUIRE_SERVICES=1.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("TENURE_REQUIRE_SERVICES") == "1" {
		tb.Fatalf("needs %s, and TENURE_REQUIRE_SERVICES is set", what)
	}
	tb.Skipf("needs %s", what)
}
