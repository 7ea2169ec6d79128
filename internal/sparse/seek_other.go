//go:build !(linux || darwin || freebsd)

package sparse

import "os"

// NextData returns the rest of the file: this system does not tell where its holes are.
func NextData(_ *os.File, offset, size int64) (start, end int64) { return offset, size }

// IsHole is false: this system does not tell where a file's holes are.
func IsHole(*os.File, int64, int64) bool { return false }
