package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/format"
)

const (
	formatVersion = 1

	// Files are checksummed in chunks of at most chunkSize. An object in the bucket, a
	// pack, holds one large chunk or many small ones.
	chunkSize     = 4 << 20
	smallChunk    = 512 << 10
	maxStoredPack = chunkSize + 1<<20 // leaves room for content that grows when compressed

	maxManifest = 64 << 20
	maxDepth    = 256
)

// envelope is a manifest as stored, with a checksum of the manifest's exact text.
type envelope struct {
	Format   int             `json:"format"`
	SHA256   string          `json:"sha256"`
	Manifest json.RawMessage `json:"manifest"`
}

type manifest struct {
	Sequence   int           `json:"sequence"`
	Work       time.Duration `json:"work"`
	Result     bool          `json:"result,omitempty"`
	Size       int64         `json:"size"`
	Uploaded   int64         `json:"uploaded"`
	Packs      []string      `json:"packs,omitempty"` // keys
	Checkpoint []entry       `json:"checkpoint,omitempty"`
	Output     []entry       `json:"output,omitempty"`

	// The first release wrote neither of these, and a restore needs neither.

	PackSizes []int `json:"pack_sizes,omitempty"` // decompressed
	// Pages holds the hashes of the whole pages of each chunk of the paged entries,
	// in order, except for chunks that are chunkSize zeros.
	Pages []chunk `json:"pages,omitempty"`
}

// packSize is 0 if it is not known.
func (m *manifest) packSize(i int) int {
	if i >= len(m.PackSizes) {
		return 0
	}
	return m.PackSizes[i]
}

const (
	kindFile = "file"
	kindDir  = "dir"
	kindLink = "link"
)

// An entry comes after the folder that holds it.
type entry struct {
	Path     fileName    `json:"path"`
	Kind     string      `json:"kind"`
	Mode     fs.FileMode `json:"mode,omitempty"`
	Modified int64       `json:"modified,omitempty"` // Unix nanoseconds
	Target   fileName    `json:"target,omitempty"`
	Chunks   []chunk     `json:"chunks,omitempty"`
	Paged    bool        `json:"paged,omitempty"`
}

type chunk struct {
	SHA256 string `json:"sha256"`
	Pack   int    `json:"pack"`             // index into Packs
	Offset int    `json:"offset,omitempty"` // in the decompressed pack
	Size   int    `json:"size"`
}

// fileName is stored percent-encoded, because JSON would mangle a name that is not UTF-8.
type fileName string

func (n fileName) MarshalText() ([]byte, error) {
	return []byte(strings.ReplaceAll(url.PathEscape(string(n)), "%2F", "/")), nil
}

func (n *fileName) UnmarshalText(text []byte) error {
	name, err := url.PathUnescape(string(text))
	*n = fileName(name)
	return err
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (m *manifest) info(key string) Info {
	return Info{Key: key, Sequence: m.Sequence, Work: m.Work, Result: m.Result, Size: m.Size, Uploaded: m.Uploaded}
}

func (s *Store) writeManifest(ctx context.Context, key string, m *manifest) error {
	if err := m.validate(); err != nil {
		return err
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	data, err := json.Marshal(envelope{Format: formatVersion, SHA256: checksum(text), Manifest: text})
	if err != nil {
		return err
	}
	if len(data) > maxManifest {
		return fmt.Errorf("too many files: the manifest would pass its limit of %d MiB", maxManifest>>20)
	}
	return s.write(ctx, key, "application/json", data)
}

func (s *Store) readManifest(ctx context.Context, key string) (*manifest, error) {
	data, err := s.read(ctx, key, maxManifest, nil)
	if err != nil {
		return nil, err
	}
	m, err := parseManifest(data)
	if errors.Is(err, format.ErrNewer) {
		return nil, fmt.Errorf("%s: %w", key, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return m, nil
}

func parseManifest(data []byte) (*manifest, error) {
	var stored envelope
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if err := format.Check("the manifest", stored.Format, formatVersion); err != nil {
		return nil, err
	}
	if checksum(stored.Manifest) != stored.SHA256 {
		return nil, errors.New("the manifest does not match its checksum")
	}
	m := new(manifest)
	if err := json.Unmarshal(stored.Manifest, m); err != nil {
		return nil, err
	}
	return m, m.validate()
}

func (m *manifest) validate() error {
	outside := func(c chunk) bool {
		return c.Pack < 0 || c.Pack >= len(m.Packs) || c.Offset < 0 || c.Size <= 0 || c.Size > chunkSize-c.Offset
	}
	if slices.ContainsFunc(m.Pages, outside) {
		return errors.New("the page index has a chunk outside its pack")
	}
	for _, tree := range [][]entry{m.Checkpoint, m.Output} {
		kinds := map[string]string{".": kindDir}
		for _, e := range tree {
			name := string(e.Path)
			switch {
			case name != path.Clean(name) || name == ".." || strings.ContainsRune(name, 0) || kinds[path.Dir(name)] != kindDir:
				return fmt.Errorf("%q is not inside a folder of the checkpoint", name)
			case kinds[name] != "":
				return fmt.Errorf("%q is listed twice", name)
			case strings.Count(name, "/") >= maxDepth:
				return fmt.Errorf("%q is more than %d folders deep", name, maxDepth)
			case e.Kind != kindFile && (len(e.Chunks) > 0 || e.Kind != kindDir && e.Kind != kindLink):
				return fmt.Errorf("%q is not a file, folder or link", name)
			}
			kinds[name] = e.Kind
			if slices.ContainsFunc(e.Chunks, outside) {
				return fmt.Errorf("%q has a chunk outside its pack", name)
			}
		}
	}
	return nil
}
