//go:build !linux

package machine

import "github.com/tenure/tenure/internal/proc"

func separator() []string { return nil }

// hasOthers cannot tell on this system.
func hasOthers(proc.Detached) bool { return true }
