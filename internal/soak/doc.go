// Package soak runs jobs and workflows of real processes while it kills their
// instances and controllers and fails their bucket. It has only tests:
//
//	go test ./internal/soak -v -timeout 1h -kills 1000 -seed 1
package soak
