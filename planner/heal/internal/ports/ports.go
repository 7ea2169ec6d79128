// Package ports hands out loopback ports that no other component has.
//
// The system knows only of ports that are bound, and a component's is not while
// it loads or is stopped. So each port is also claimed, by a link in a folder
// that all of the user's programs share. The link leads to its owner, a file.
package ports

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// ownerDelay is how long a claim stands while its owner does not exist.
const ownerDelay = 5 * time.Minute

func claimPath(port int) string {
	return filepath.Join(os.TempDir(), "tenure-ports-"+strconv.Itoa(os.Getuid()), strconv.Itoa(port))
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// Choose claims a port that is neither bound nor claimed.
func Choose(owner string) (int, error) {
	const tries = 1000
	for range tries {
		listener, err := listen(0)
		if err != nil {
			return 0, err
		}
		port := listener.Addr().(*net.TCPAddr).Port
		claimed := Claim(port, owner)
		listener.Close()
		if claimed {
			return port, nil
		}
	}
	return 0, fmt.Errorf("%d free ports in a row are claimed in %s", tries, filepath.Dir(claimPath(0)))
}

// Claim keeps Choose from handing out a port. It returns false if the port is
// claimed already. Where claims cannot be written, every port counts as unclaimed.
func Claim(port int, owner string) bool {
	path := claimPath(port)
	owner, _ = filepath.Abs(owner)
	_ = os.Mkdir(filepath.Dir(path), 0o700)
	if claim, err := os.Lstat(path); err == nil && time.Since(claim.ModTime()) > ownerDelay {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(path)
		}
	}
	return !errors.Is(os.Symlink(owner, path), fs.ErrExist)
}

// Release gives up a port, if the claim is owner's.
func Release(port int, owner string) {
	owner, _ = filepath.Abs(owner)
	if claimant, _ := os.Readlink(claimPath(port)); claimant == owner {
		_ = os.Remove(claimPath(port)) // otherwise it lapses
	}
}

// CheckFree returns an error if something listens on a port.
func CheckFree(port int) error {
	listener, err := listen(port)
	if errors.Is(err, os.ErrPermission) {
		return nil // the program may have the privilege
	} else if err != nil {
		return err
	}
	return listener.Close()
}
