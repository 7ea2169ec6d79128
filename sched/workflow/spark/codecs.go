package spark

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
)

// Spark compresses with lz4-java, snappy-java and compress-lzf. Each writes
// blocks in a framing of its own, which the codecs' Go libraries do not read.
const (
	lz4Magic    = "LZ4Block"
	snappyMagic = "\x82SNAPPY\x00"
	lzfMagic    = "ZV"

	maxBlockBytes = 32 << 20 // lz4-java's own limit
)

var errDamagedBlock = fmt.Errorf("%w: a compressed block is damaged", ErrInvalid)

// decompress undoes lz4, snappy or lzf, and passes anything else through.
func decompress(r io.Reader) io.Reader {
	source := bufio.NewReader(r)
	magic, _ := source.Peek(len(lz4Magic)) // a read error comes back on the next read
	switch {
	case string(magic) == lz4Magic:
		return &blockReader{source: source, decode: lz4Block}
	case string(magic) == snappyMagic:
		return &blockReader{source: source, decode: snappyBlock}
	case bytes.HasPrefix(magic, []byte(lzfMagic+"\x00")), bytes.HasPrefix(magic, []byte(lzfMagic+"\x01")):
		return &blockReader{source: source, decode: lzfBlock}
	}
	return source
}

// A blockReader decodes one block at a time. A block that is cut short gives io.ErrUnexpectedEOF.
type blockReader struct {
	source *bufio.Reader
	decode func(*bufio.Reader) ([]byte, error)
	unread []byte
	err    error
}

func (b *blockReader) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		if b.err == nil {
			_, b.err = b.source.Peek(1)
		}
		if b.err != nil {
			return 0, b.err
		}
		b.unread, b.err = b.decode(b.source)
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// take reads n bytes that must be there.
func take(r io.Reader, n uint32) ([]byte, error) {
	if n > maxBlockBytes {
		return nil, errDamagedBlock
	}
	data := make([]byte, n)
	if _, err := io.ReadFull(r, data); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return data, nil
}

// lz4Block reads the magic, a method, the packed and plain sizes, a checksum and the data.
// The checksum is not verified, since the library does not export its hash.
func lz4Block(r *bufio.Reader) ([]byte, error) {
	const stored, compressed = 0x10, 0x20
	header, err := take(r, 21)
	if err != nil {
		return nil, err
	}
	method, size := header[8]&0xf0, binary.LittleEndian.Uint32(header[13:])
	if string(header[:8]) != lz4Magic || method != stored && method != compressed || size > maxBlockBytes {
		return nil, errDamagedBlock
	}
	packed, err := take(r, binary.LittleEndian.Uint32(header[9:]))
	if err != nil || method == stored {
		return packed, err
	}
	plain := make([]byte, size)
	if n, err := lz4.UncompressBlock(packed, plain); err != nil || n != len(plain) {
		return nil, errDamagedBlock
	}
	return plain, nil
}

// snappyBlock reads the stream's header of 16 bytes, or a size and the data.
func snappyBlock(r *bufio.Reader) ([]byte, error) {
	header, err := take(r, 4)
	if err != nil {
		return nil, err
	}
	if string(header) == snappyMagic[:4] {
		_, err := take(r, 12)
		return nil, err
	}
	packed, err := take(r, binary.BigEndian.Uint32(header))
	if err != nil {
		return nil, err
	}
	if size, err := snappy.DecodedLen(packed); err != nil || size > maxBlockBytes {
		return nil, errDamagedBlock
	}
	plain, err := snappy.Decode(nil, packed)
	if err != nil {
		return nil, errDamagedBlock
	}
	return plain, nil
}

// lzfBlock reads the magic, whether the block is compressed, its size, if so its plain size, and the data.
func lzfBlock(r *bufio.Reader) ([]byte, error) {
	header, err := take(r, 5)
	if err != nil {
		return nil, err
	}
	compressed, size := header[2], uint32(binary.BigEndian.Uint16(header[3:]))
	if string(header[:2]) != lzfMagic || compressed > 1 {
		return nil, errDamagedBlock
	}
	if compressed == 0 {
		return take(r, size)
	}
	data, err := take(r, 2+size)
	if err != nil {
		return nil, err
	}
	return expandLZF(data[2:], int(binary.BigEndian.Uint16(data)))
}

// expandLZF follows control bytes. The top three bits are 0 before literal bytes, and
// otherwise the length of a copy of earlier output, which a further byte extends if they are 7.
func expandLZF(packed []byte, size int) ([]byte, error) {
	plain := make([]byte, 0, size)
	for len(packed) > 0 && len(plain) <= size {
		length, low := int(packed[0]>>5), int(packed[0]&0x1f)
		packed = packed[1:]
		if length == 0 {
			if low >= len(packed) {
				return nil, errDamagedBlock
			}
			plain, packed = append(plain, packed[:low+1]...), packed[low+1:]
			continue
		}
		if length == 7 && len(packed) > 0 {
			length, packed = length+int(packed[0]), packed[1:]
		}
		if len(packed) == 0 {
			return nil, errDamagedBlock
		}
		distance := low<<8 + int(packed[0]) + 1
		if distance > len(plain) {
			return nil, errDamagedBlock
		}
		packed = packed[1:]
		for range length + 2 { // byte by byte, since a copy may overlap itself
			plain = append(plain, plain[len(plain)-distance])
		}
	}
	if len(plain) != size {
		return nil, errDamagedBlock
	}
	return plain, nil
}
