//go:build !linux

package logfile

import (
	"errors"
	"os"
)

func cutHead(*os.File, int64) error { return errors.ErrUnsupported }
