// Package sparse reads and writes files without filling their holes.
package sparse

import (
	"bytes"
	"io"
)

// Page is the size of the smallest hole that is kept.
const Page = 4096

var zeroPage [Page]byte

// IsZero reports whether data holds only zeros.
func IsZero(data []byte) bool {
	for len(data) > 0 {
		n := min(len(data), Page)
		if !bytes.Equal(data[:n], zeroPage[:n]) {
			return false
		}
		data = data[n:]
	}
	return true
}

// WriteAt writes data, except for its pages of zeros, into a part of a file that is still a hole.
func WriteAt(file io.WriterAt, data []byte, offset int64) error {
	for start := 0; start < len(data); {
		end := start
		for end < len(data) && !IsZero(data[end:min(end+Page, len(data))]) {
			end = min(end+Page, len(data))
		}
		if end > start {
			if _, err := file.WriteAt(data[start:end], offset+int64(start)); err != nil {
				return err
			}
		}
		start = end + Page
	}
	return nil
}
