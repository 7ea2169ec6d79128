package app

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/lifecycle"
)

// anyProgram does nothing for ever. It keeps an instance that is there for its guests' scripts.
var anyProgram = heal.Program{Command: []string{"sh", "-c", "while sleep 3600; do :; done"}}

// findScripts makes the paths of the component's scripts absolute, and checks that they can run.
func (c *Component) findScripts() (problems []error) {
	if c.Scripts == nil {
		return nil
	}
	found := map[string]Script{}
	for _, operation := range slices.Sorted(maps.Keys(c.Scripts)) {
		script := c.Scripts[operation]
		script.File, script.Artifacts = c.absolute(script.File), maps.Clone(script.Artifacts)
		if _, err := lifecycle.Interpreter(script.File); err != nil {
			problems = append(problems, fmt.Errorf("operation %s: %w", operation, err))
		}
		for _, input := range slices.Sorted(maps.Keys(script.Artifacts)) {
			script.Artifacts[input] = c.absolute(script.Artifacts[input])
			if _, err := os.Stat(script.Artifacts[input]); err != nil {
				problems = append(problems, fmt.Errorf("operation %s: input %s: there is no file %s", operation, input, script.Artifacts[input]))
			}
		}
		found[operation] = script
	}
	c.Scripts = found
	return problems
}

// digestScripts leaves out those of stop and delete: an edit to them is no reason to restart.
func (a Application) digestScripts() (digests map[string]string, err error) {
	for _, c := range a.Components {
		for operation, script := range c.Scripts {
			if operation == "stop" || operation == "delete" || digests[script.File] != "" {
				continue
			}
			content, err := os.ReadFile(script.File)
			if err != nil {
				return nil, c.invalid(fmt.Errorf("operation %s: %w", operation, err))
			}
			digests = with(digests, script.File, label.Digest(content))
		}
	}
	return digests, nil
}

// bottom returns the component on whose machine c runs: the first down its chain of hosts that has a program, or the last.
func bottom(c Component, components map[string]Component) Component {
	for c.scripted() && c.host() != "" {
		c = components[c.host()]
	}
	return c
}

// placeScripts gives each component without a program the location of its host,
// and an instance to each such host that is not on this machine.
func (m *Manager) placeScripts(a *Application) error {
	components := a.byName()
	var hosts []Component
	var problems []error
	for i := range a.Components {
		c := &a.Components[i]
		if len(c.Scripts) > 0 && !c.scripted() && c.Location != Process {
			problems = append(problems, c.invalid(errors.New("only a local process can have both a program and scripts")))
		}
		if !c.scripted() {
			continue
		}
		host := bottom(components[c.Name], components)
		switch own := c.Location; {
		case own != host.Location && own != (Component{}).location(m.opts.Locations):
			problems = append(problems, c.invalid(fmt.Errorf("its scripts run where its host %q is, so give that the location", host.Name)))
		case host.Location == Process:
			c.Location, c.WorkDir = Process, c.absolute(c.WorkDir)
		case !m.onInstance(host) || host.Program.Image != "" || host.Protocol != nil && !host.scripted():
			problems = append(problems, c.invalid(fmt.Errorf("scripts run only on this machine or an instance, and its host %q is neither", host.Name)))
		case host.Name != c.Name:
			c.Location = host.Location
		case len(c.Scripts) == 0 && c.Protocol == nil:
			c.Program.Command, c.Scripts = anyProgram.Command, nil
		default:
			rented := Component{Name: c.Name + "-host", Program: anyProgram, Location: c.Location, Resources: c.Resources, OnDemand: c.OnDemand}
			c.Needs = append(slices.Clone(c.Needs), Dependency{Name: rented.Name, Requirement: "host", Host: true})
			hosts = append(hosts, rented)
		}
	}
	a.Components = append(a.Components, hosts...)
	return errors.Join(problems...)
}

// maxUnpacked bounds what a CSAR may expand to.
const maxUnpacked = 1 << 30

// unpack puts the files of the application's archive, if it has scripts, in a
// folder under parent that is named after their content, and returns that.
func (a Application) unpack(parent string) (string, error) {
	if a.archive == nil || !slices.ContainsFunc(a.Components, func(c Component) bool { return len(c.Scripts) > 0 }) {
		return "", nil
	}
	digest, err := digestOf(a.archive)
	if err != nil {
		return "", fmt.Errorf("%w: its archive: %w", ErrInvalid, err)
	}
	dir := filepath.Join(parent, digest)
	if isFolder(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(parent, "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, a.archive); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

// digestOf refuses links, which could lead out of the folder, and too much content.
func digestOf(files fs.FS) (string, error) {
	hash, left := sha256.New(), int64(maxUnpacked)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() {
			return errors.Join(err, fmt.Errorf("%s is not a regular file", path))
		}
		left -= info.Size()
		if left < 0 || info.Size() < 0 {
			return fmt.Errorf("it expands to more than %d GiB", maxUnpacked>>30)
		}
		file, err := files.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		fmt.Fprintln(hash, path, info.Size())
		_, err = io.Copy(hash, file)
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}
