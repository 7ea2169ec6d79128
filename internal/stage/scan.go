package stage

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Tree is a folder to stage.
type Tree struct {
	From string // an absolute path
	To   string // its name in the stage
	// Only, unless nil, limits the tree to what these patterns of filepath.Glob match.
	Only []string
	// Home is a folder around From that does not outlive the copy. A link that
	// leaves From for elsewhere in Home is staged as the data that it leads to.
	// Without a Home, links are copied as they are.
	Home string
	// Alias, if set, is the path at which the program sees Home.
	Alias string
}

// An Entry is a file, folder or link.
type Entry struct {
	Name string // in the stage
	Path string // on disk, behind any link that is staged as data
	Info fs.FileInfo
	// Target is where a link points. Foreign is set if that is outside its tree.
	Target  string
	Foreign bool
}

// Scan lists the trees, each folder before its content. It passes over
// sockets, pipes, devices and whatever vanishes meanwhile.
func Scan(trees ...Tree) ([]Entry, error) {
	var entries []Entry
	for _, tree := range trees {
		s := &scanner{Tree: tree, entries: entries}
		if err := s.scan(); err != nil {
			return nil, err
		}
		entries = s.entries
	}
	return entries, nil
}

type scanner struct {
	Tree
	entries []Entry
	open    []string // the folders being read, to which no link may lead back
}

func (s *scanner) scan() error {
	info, err := os.Stat(s.From)
	if err != nil {
		return err
	}
	s.entries = append(s.entries, Entry{Name: s.To, Path: s.From, Info: info})
	if s.Only == nil {
		return s.addContent(s.From, s.To)
	}
	var matches []string
	for _, pattern := range s.Only {
		found, err := fs.Glob(os.DirFS(s.From), filepath.ToSlash(filepath.Clean(pattern)))
		if err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
		matches = append(matches, found...)
	}
	slices.Sort(matches)
	if slices.Contains(matches, ".") {
		return s.addContent(s.From, s.To)
	}
	parents, whole := map[string]bool{}, map[string]bool{}
	for _, match := range matches {
		if err := s.addMatch(filepath.FromSlash(match), parents, whole); err != nil {
			return err
		}
	}
	return nil
}

// addMatch adds a path with the folders above it, unless it is inside an earlier match.
func (s *scanner) addMatch(match string, parents, whole map[string]bool) error {
	name := "."
	for part := range strings.SplitSeq(match, string(filepath.Separator)) {
		name = filepath.Join(name, part)
		if whole[name] {
			return nil
		}
		if name != match && !parents[name] {
			info, err := os.Stat(filepath.Join(s.From, name))
			if err != nil {
				return unlessGone(err)
			}
			parents[name] = true
			s.entries = append(s.entries, Entry{Name: filepath.Join(s.To, name), Path: filepath.Join(s.From, name), Info: info})
		}
	}
	whole[match] = true
	return s.add(filepath.Join(s.From, match), filepath.Join(s.To, match))
}

func (s *scanner) addContent(dir, name string) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return unlessGone(err)
	}
	s.open = append(s.open, dir)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	for _, child := range children {
		if err := s.add(filepath.Join(dir, child.Name()), filepath.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) add(path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return unlessGone(err)
	}
	e := Entry{Name: name, Path: path, Info: info}
	switch info.Mode().Type() {
	case fs.ModeDir:
		s.entries = append(s.entries, e)
		return s.addContent(path, name)
	case fs.ModeSymlink:
		return s.addLink(e)
	case 0:
		s.entries = append(s.entries, e)
	}
	return nil
}

func (s *scanner) addLink(e Entry) (err error) {
	e.Target, err = os.Readlink(e.Path)
	if err != nil {
		return unlessGone(err)
	}
	next, through := e.Target, e.Path
	if !filepath.IsAbs(next) {
		next = filepath.Join(filepath.Dir(e.Path), next)
	} else if s.Alias != "" && within(s.Alias, next) {
		next = filepath.Join(s.Home, strings.TrimPrefix(next, s.Alias))
		through = next
	}
	switch {
	case s.Home == "":
	case within(s.From, next) && within(s.From, e.Path):
		// The folder will have another path when it is restored.
		if filepath.IsAbs(e.Target) || strings.HasPrefix(e.Target, "..") {
			e.Target, err = filepath.Rel(filepath.Dir(e.Path), next)
		}
	default:
		data, err := filepath.EvalSymlinks(through)
		loops := slices.ContainsFunc(s.open, func(dir string) bool { return within(data, dir) })
		if err == nil && !loops && (within(s.Home, next) || within(s.Home, data)) {
			return s.add(data, e.Name)
		}
		e.Foreign = true
	}
	s.entries = append(s.entries, e)
	return err
}

func within(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

var seed = maphash.MakeSeed()

// Signature changes when a file or link is written, added or removed, as far
// as times tell. It is 0 if there are only folders.
func Signature(entries []Entry) (sum uint64) {
	type version struct {
		name, target   string
		size, modified int64
		inode          uint64
	}
	for _, e := range entries {
		if !e.Info.IsDir() {
			sum += maphash.Comparable(seed, version{e.Name, e.Target, e.Info.Size(), e.Info.ModTime().UnixNano(), identify(e.Info).inode})
		}
	}
	return sum
}

// LastChange is when a file or link was last written or renamed, or zero if there is none.
func LastChange(entries []Entry) (last time.Time) {
	for _, e := range entries {
		if changed := time.Unix(0, identify(e.Info).changed); !e.Info.IsDir() && changed.After(last) {
			last = changed
		}
	}
	return last
}
