// Package record keeps small JSON objects in files that survive a crash.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tenure/tenure/internal/format"
)

// Format is the version that every record states in its field "format".
const Format = 1

// ErrDamaged is wrapped by the error for a record that no release could read.
var ErrDamaged = errors.New("the record is damaged")

// copySuffix ends the name of a second copy, which is read if the first is damaged.
// A lost record would leave a component running where nobody can find it.
const copySuffix = ".copy"

// Decode reads the record that is called name in errors.
func Decode[T any](name string, data []byte) (value T, err error) {
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return value, fmt.Errorf("%s: %w: %w", name, ErrDamaged, err)
	}
	if err := format.Check(name, header.Format, Format); errors.Is(err, format.ErrNewer) {
		return value, err
	} else if err != nil {
		return value, fmt.Errorf("%w: %w", err, ErrDamaged)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s: %w: %w", name, ErrDamaged, err)
	}
	return value, nil
}

// Load reads a file. A missing one is no error.
func Load[T any](path string) (value T, found bool, err error) {
	value, found, err = load[T](path)
	if errors.Is(err, ErrDamaged) {
		if copied, intact, _ := load[T](path + copySuffix); intact {
			return copied, true, nil
		}
	}
	return value, found, err
}

func load[T any](path string) (value T, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	} else if err != nil {
		return value, false, err
	}
	value, err = Decode[T](path, data)
	return value, err == nil, err
}

// Save replaces a file, which has one writer, in one step. Only its owner can read it.
func Save[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if err := os.WriteFile(path+copySuffix, data, 0o600); err != nil {
		return err
	}
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// Remove deletes a file and its copy, if they exist.
func Remove(path string) error {
	for _, name := range []string{path, path + copySuffix} {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
