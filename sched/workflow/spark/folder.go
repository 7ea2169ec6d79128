package spark

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

var (
	rollingName = regexp.MustCompile(`^events_([0-9]{1,9})_(.*?)(?:\.(?:lz4|lzf|snappy|zstd|zst|gz))?(\.compact)?$`)
	// Databricks renames eventlog after the time when it rolls it over.
	databricksName = regexp.MustCompile(`^eventlog(?:-(\d{4}-\d\d-\d\d--\d\d-\d\d))?(?:\.gz)?$`)
)

// maxFolderDepth reaches a log from the top of a Databricks cluster's delivery: CLUSTER/eventlog/DRIVER/CONTEXT.
const maxFolderDepth = 4

// readFolder takes in the parts of a rolling log, Spark's or Databricks's. Failing
// those, it takes the folder's only file, or goes on into its only folder.
func (b *builder) readFolder(dir string, depth int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var names, folders []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, "."): // such as Hadoop's checksums
		case entry.IsDir():
			folders = append(folders, name)
		default:
			names = append(names, name)
		}
	}
	if slices.Contains(folders, "eventlog") { // beside the output of the driver and the executors
		names, folders = nil, []string{"eventlog"}
	}
	if len(names) == 0 && len(folders) == 1 && depth < maxFolderDepth {
		return b.readFolder(filepath.Join(dir, folders[0]), depth+1)
	}
	parts, err := b.rollingParts(names)
	if err == nil && parts == nil {
		parts, err = databricksParts(names)
	}
	if parts == nil && len(names) == 1 && len(folders) == 0 {
		parts = names
	}
	if err == nil && parts == nil {
		err = errors.New("give one application's log: a file, or the folder that holds its parts, named events_N_APP, or eventlog and eventlog-DATE.gz")
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %w", dir, ErrInvalid, err)
	}
	for _, name := range parts {
		read := func(r io.Reader) (struct{}, error) { return struct{}{}, b.read(r, name+": ") }
		if _, err := input.File(filepath.Join(dir, name), read); err != nil {
			return err
		}
	}
	return nil
}

// rollingParts orders the files of Spark's own rolling log, and notes what they lack.
func (b *builder) rollingParts(names []string) ([]string, error) {
	type part struct {
		name, application string
		number            int
	}
	var parts []part
	var compacted part // replaces all parts up to its number
	for _, name := range names {
		match := rollingName.FindStringSubmatch(name)
		if match == nil || strings.HasSuffix(name, ".compact.inprogress") {
			continue
		}
		number, _ := strconv.Atoi(match[1])
		p := part{name, match[2], number}
		parts = append(parts, p)
		if match[3] != "" && p.number > compacted.number {
			compacted = p
		}
	}
	if compacted.name != "" {
		parts = slices.DeleteFunc(parts, func(p part) bool { return p.number <= compacted.number && p != compacted })
		b.partialf("%s is compacted: the history server has dropped the jobs that had finished", compacted.name)
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.number, b.number) })
	var ordered []string
	previous := part{number: max(compacted.number-1, 0)}
	for i, p := range parts {
		switch {
		case i > 0 && p.number == previous.number:
			return nil, fmt.Errorf("%s and %s are the same part", previous.name, p.name)
		case i > 0 && p.application != previous.application:
			return nil, fmt.Errorf("%s and %s are of different applications", previous.name, p.name)
		case p.number > previous.number+1:
			b.partialf("the part before %s is missing", p.name)
		}
		ordered, previous = append(ordered, p.name), p
	}
	return ordered, nil
}

// databricksParts orders the dated files, and puts the undated one last.
func databricksParts(names []string) ([]string, error) {
	date := func(name string) string { return cmp.Or(databricksName.FindStringSubmatch(name)[1], "now") }
	var parts []string
	for _, name := range names {
		if databricksName.MatchString(name) {
			parts = append(parts, name)
		}
	}
	slices.SortStableFunc(parts, func(a, b string) int { return cmp.Compare(date(a), date(b)) })
	for i := 1; i < len(parts); i++ {
		if date(parts[i]) == date(parts[i-1]) {
			return nil, fmt.Errorf("%s and %s are the same part", parts[i-1], parts[i])
		}
	}
	return parts, nil
}
