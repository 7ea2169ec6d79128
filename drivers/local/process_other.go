//go:build !unix

package local

import "github.com/tenure/tenure/internal/proc"

var errUnsupported = proc.ErrUnsupported

func (*record) spawn() error         { return errUnsupported }
func (*record) pid() int             { return 0 }
func (*record) alive() (bool, error) { return false, errUnsupported }
func (*record) kill() error          { return errUnsupported }
