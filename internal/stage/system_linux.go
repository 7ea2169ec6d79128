package stage

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A running program may have put a pipe or a link in a file's place.
const openFlags = unix.O_NONBLOCK | unix.O_NOFOLLOW

func identify(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{device: uint64(stat.Dev), inode: stat.Ino, size: stat.Size, changed: stat.Ctim.Nano()} //nolint:unconvert // 32 bits on some systems
}

func allocated(entries []Entry) (bytes int64) {
	for _, e := range entries {
		bytes += 512 * e.Info.Sys().(*syscall.Stat_t).Blocks
	}
	return bytes
}

func freeSpace(dir string) int64 {
	var info unix.Statfs_t
	_ = unix.Statfs(dir, &info)                   // then there is none
	return int64(info.Bavail) * int64(info.Bsize) //nolint:unconvert // 32 bits on some systems
}

// hasWriter asks for a read lease, which the kernel refuses while anybody, in
// whatever container, has the file open or mapped for writing.
func hasWriter(path string) (writing, known bool) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|openFlags, 0)
	if err != nil {
		return false, false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // a fork may have the descriptor too
	}
	writing = errors.Is(err, unix.EAGAIN)
	return writing, writing || err == nil
}

// A closeWatch learns when a file's last descriptor or mapping for writing goes.
type closeWatch struct {
	fd     int
	copies map[int32][]*staged // by watch; nil until fd is open
	events []byte
}

// add reports whether the file could be watched.
func (w *closeWatch) add(file *os.File, copied *staged) bool {
	if w.copies == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return false
		}
		w.fd, w.copies, w.events = fd, map[int32][]*staged{}, make([]byte, 64<<10)
	}
	watch, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), unix.IN_CLOSE_WRITE)
	if err == nil && !slices.Contains(w.copies[int32(watch)], copied) {
		w.copies[int32(watch)] = append(w.copies[int32(watch)], copied)
	}
	return err == nil
}

// drain marks the copies whose source has been written or removed.
func (w *closeWatch) drain() {
	for w.copies != nil {
		n, err := unix.Read(w.fd, w.events)
		if err != nil {
			return
		}
		// The event of a watched file has no name, so all are of one size.
		for event := range slices.Chunk(w.events[:n], unix.SizeofInotifyEvent) {
			watch := int32(binary.NativeEndian.Uint32(event))
			if watch >= 0 {
				w.mark(watch)
				continue
			}
			for watch := range w.copies { // events were lost
				w.mark(watch)
			}
		}
	}
}

func (w *closeWatch) mark(watch int32) {
	for _, copied := range w.copies[watch] {
		copied.current, copied.rewritten = false, true
	}
	delete(w.copies, watch)
}

// close does not wait: the kernel takes many milliseconds to release a watch.
func (w *closeWatch) close() {
	if w.copies != nil {
		go unix.Close(w.fd)
	}
	w.copies = nil
}
