package logfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// cutHead removes the first bytes of a file in one step, so that no write is lost. ext4 and XFS can.
func cutHead(file *os.File, length int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, length)
}
