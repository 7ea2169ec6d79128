package spark

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/input"
)

const (
	profileFormat   = 1
	maxProfileBytes = 256 << 20
)

type storedProfile struct {
	Format int `json:"format"`
	*Profile
}

// Save writes the profile as JSON.
func (p *Profile) Save(w io.Writer) error {
	text, err := json.Marshal(storedProfile{profileFormat, p})
	if err != nil {
		return err
	}
	if len(text) >= maxProfileBytes {
		return fmt.Errorf("%w: a saved profile may have %d MiB", input.ErrTooLarge, maxProfileBytes>>20)
	}
	_, err = w.Write(append(text, '\n'))
	return err
}

// LoadProfile reads what Save wrote, up to 256 MiB.
func LoadProfile(r io.Reader) (*Profile, error) {
	text, err := input.ReadAll(r, maxProfileBytes)
	if err != nil {
		return nil, err
	}
	// The version comes first, since a later format may not fit these types.
	var outline struct {
		Format             int
		Jobs, Stages, RDDs []struct{}
	}
	err = json.Unmarshal(text, &outline)
	if err == nil || outline.Format > 0 {
		err = format.Check("the profile", outline.Format, profileFormat)
	}
	if err != nil {
		return nil, err
	}
	if len(outline.Jobs)+len(outline.Stages)+len(outline.RDDs) > maxItems {
		return nil, fmt.Errorf("%w: more than %d jobs, stages and RDDs", input.ErrTooLarge, maxItems)
	}
	stored := storedProfile{Profile: new(Profile)}
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, err
	}
	stored.Slots = cmp.Or(stored.Slots, stored.Cores) // the first release stored only the cores
	return stored.Profile, nil
}

// A Store keeps one profile for each application name, as files in a folder.
type Store struct{ Dir string }

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// path stays readable, and the hash keeps names apart that differ only in case or punctuation.
func (s Store) path(application string) string {
	hash := sha256.Sum256([]byte(application))
	return filepath.Join(s.Dir, fmt.Sprintf("%.60s-%x.json", unsafeInName.ReplaceAllString(application, "_"), hash[:8]))
}

// Get returns an application's profile. If there is none, the error wraps fs.ErrNotExist.
func (s Store) Get(application string) (*Profile, error) {
	p, err := input.File(s.path(application), LoadProfile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no profile of %q: %w", s.Dir, application, fs.ErrNotExist)
	}
	return p, err
}

// Put replaces the application's profile in one step. It will not replace one
// that it cannot read, nor that of a whole run by that of a partial one.
func (s Store) Put(p *Profile) error {
	if p.Application == "" {
		return fmt.Errorf("%w: it does not name its application", ErrInvalid)
	}
	switch old, err := s.Get(p.Application); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case old.whole() && !p.whole():
		return fmt.Errorf("%w: it is of a partial run, and %s is of a whole one", ErrInvalid, s.path(p.Application))
	}
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(s.Dir, ".profile-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(p.Save(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), s.path(p.Application))
}
