package tosca

import (
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

const (
	maxArchiveBytes = 64 << 20
	maxMetaBytes    = 1 << 20
)

func isArchive(r *bufio.Reader) bool {
	magic, _ := r.Peek(4) // a read error comes back on the next read
	return string(magic) == "PK\x03\x04"
}

// openArchive returns the name of a CSAR's main template, and its files. Nothing
// is extracted: only what the template imports is decompressed, in memory.
func openArchive(r io.Reader) (entry string, open opener, all fs.FS, err error) {
	data, err := io.ReadAll(io.LimitReader(r, maxArchiveBytes+1))
	if err != nil {
		return "", nil, nil, err
	}
	if len(data) > maxArchiveBytes {
		return "", nil, nil, fmt.Errorf("%w: the limit for an archive is %d MiB", input.ErrTooLarge, maxArchiveBytes>>20)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return "", nil, nil, fmt.Errorf("reading the archive: %w", err)
	}
	files := map[string]*zip.File{}
	var names []string
	for _, f := range archive.File {
		name := cleanPath(f.Name)
		// Finder adds these beside every file.
		if !f.FileInfo().IsDir() && !strings.HasPrefix(name, "__MACOSX/") && path.Base(name) != ".DS_Store" {
			files[name] = f
			names = append(names, name)
		}
	}
	root := enclosingFolder(names)
	if all, err = fs.Sub(archive, root); err != nil {
		all = archive // the folder has no valid name, so nothing will be found in it
	}
	open = func(name string) (io.ReadCloser, error) {
		if f := files[path.Join(root, name)]; f != nil {
			return f.Open()
		}
		return nil, errors.New("no such file in the archive")
	}
	for _, meta := range []string{"TOSCA.meta", "TOSCA-Metadata/TOSCA.meta"} {
		if f, err := open(meta); err == nil {
			defer f.Close()
			entry, err = entryDefinitions(f)
			return entry, open, all, err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		ext := strings.ToLower(path.Ext(name))
		return path.Dir(name) != root || ext != ".yaml" && ext != ".yml"
	})
	if len(names) != 1 {
		return "", nil, nil, fmt.Errorf("an archive without TOSCA.meta must have one YAML file at its top, not %d", len(names))
	}
	return path.Base(names[0]), open, all, nil
}

// enclosingFolder returns the one folder that holds everything, as when a folder was zipped whole, or ".".
func enclosingFolder(names []string) string {
	if len(names) == 0 {
		return "."
	}
	folder, _, _ := strings.Cut(names[0], "/")
	if slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, folder+"/") }) {
		return "."
	}
	return folder
}

func entryDefinitions(meta io.Reader) (string, error) {
	text, err := input.ReadAll(meta, maxMetaBytes)
	if err != nil {
		return "", fmt.Errorf("TOSCA.meta: %w", err)
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.EqualFold(strings.TrimSpace(key), "Entry-Definitions") {
			return cleanPath(strings.TrimSpace(value)), nil
		}
	}
	return "", errors.New("TOSCA.meta has no Entry-Definitions")
}

func cleanPath(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }
