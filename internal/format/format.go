// Package format checks the version number that every stored format carries.
package format

import (
	"errors"
	"fmt"
)

// ErrNewer is wrapped by the error for data written by a later release.
var ErrNewer = errors.New("written by a newer release of Tenure")

// Check returns an error unless this release, which knows versions 1 to
// newest of what, can read version got.
func Check(what string, got, newest int) error {
	switch {
	case got > newest:
		return fmt.Errorf("%s has format %d, %w; this one reads up to format %d", what, got, ErrNewer, newest)
	case got < 1:
		return fmt.Errorf("%s has no format version", what)
	}
	return nil
}
