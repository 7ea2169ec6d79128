//go:build !linux

package stage

import (
	"io/fs"
	"os"
)

const openFlags = 0

func identify(info fs.FileInfo) identity { return identity{changed: info.ModTime().UnixNano()} }

// With these, a stage always crowds the disk, and is not kept: it could not be reused.
func allocated([]Entry) int64 { return 1 }
func freeSpace(string) int64  { return 0 }

func hasWriter(string) (writing, known bool) { return false, false }

type closeWatch struct{}

func (closeWatch) add(*os.File, *staged) bool { return false }
func (closeWatch) drain()                     {}
func (closeWatch) close()                     {}
