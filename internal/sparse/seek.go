//go:build linux || darwin || freebsd

package sparse

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// NextData returns the first stretch of a file, at or after offset, that is no
// hole. Both are size if there is none. It moves the file's position.
func NextData(file *os.File, offset, size int64) (start, end int64) {
	start, err := file.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	} else if err != nil {
		return offset, size // the file system does not tell
	}
	end, err = file.Seek(start, unix.SEEK_HOLE)
	if err != nil {
		end = size
	}
	return min(start, size), min(end, size)
}

// IsHole reports whether a stretch of a file is known to be a hole. It moves the file's position.
func IsHole(file *os.File, offset, length int64) bool {
	start, err := file.Seek(offset, unix.SEEK_DATA)
	return errors.Is(err, unix.ENXIO) || err == nil && start >= offset+length
}
