package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// The folders in an attempt's own.
const (
	checkpointFolder = "checkpoint"
	outputFolder     = "output"
	workFolder       = "work"
	tempFolder       = "tmp"   // in mode process
	imageFolder      = "image" // in mode process, while it is written or read
	stageFolder      = "stage"
)

// A stored checkpoint holds the others under these names in its checkpoint folder.
const (
	savedWork  = "tenure-work"
	savedTemp  = "tenure-tmp"
	savedShm   = "tenure-shm"
	savedImage = "tenure-process"
)

func dirsIn(dir string) checkpoint.Dirs {
	return checkpoint.Dirs{Checkpoint: filepath.Join(dir, checkpointFolder), Output: filepath.Join(dir, outputFolder)}
}

// The request file has a folder of its own, in which any removal is an answer.
func requestFileIn(dir string) string { return filepath.Join(dir, "requests", "checkpoint") }

func (t *attempt) path(folder string) string { return filepath.Join(t.dir, folder) }
func (t *attempt) dirs() checkpoint.Dirs     { return dirsIn(t.dir) }
func (t *attempt) workDir() string           { return t.path(workFolder) }
func (t *attempt) requestFile() string       { return requestFileIn(t.dir) }
func (t *attempt) requestFolder() string     { return filepath.Dir(t.requestFile()) }

func (t *attempt) tree(folder string, to ...string) stage.Tree {
	tree := stage.Tree{From: t.path(folder), To: filepath.Join(to...)}
	if t.how.Mode != wire.ModeProcess { // whose program expects every link as it left it
		tree.Home = t.dir
	}
	return tree
}

// stateTrees hold what the program would start from.
func (t *attempt) stateTrees() []stage.Tree {
	trees := []stage.Tree{t.tree(checkpointFolder, checkpointFolder)}
	work := t.tree(workFolder, checkpointFolder, savedWork)
	switch {
	case t.how.Mode == wire.ModeProcess:
		return append(trees, work, t.tree(tempFolder, checkpointFolder, savedTemp), t.tree(criu.SharedMemory, checkpointFolder, savedShm))
	case len(t.how.Paths) > 0:
		work.Only = t.how.Paths
		return append(trees, work)
	}
	return trees
}

// A listing is what a checkpoint holds, apart from an image.
type listing struct{ state, outputs []stage.Entry }

func (l listing) all() []stage.Entry { return slices.Concat(l.state, l.outputs) }

func isState(name string) bool { return !strings.HasPrefix(name, outputFolder) }

// scanState leaves out the task's data, which every instance gets from its cache.
func (t *attempt) scanState() ([]stage.Entry, error) {
	state, err := stage.Scan(t.stateTrees()...)
	if t.data == nil {
		return state, err
	}
	return slices.DeleteFunc(state, func(e stage.Entry) bool {
		inWork, ok := strings.CutPrefix(e.Name, filepath.Join(checkpointFolder, savedWork))
		return ok && t.data.Linked(workFolder+inWork, e.Info)
	}), err
}

func (t *attempt) scan() (listing, error) {
	state, stateErr := t.scanState()
	outputs, err := stage.Scan(t.tree(outputFolder, outputFolder))
	return listing{state, outputs}, errors.Join(stateErr, err)
}

// placeSavedFolders moves to their places the folders that came inside a restored checkpoint folder.
func (t *attempt) placeSavedFolders() error {
	for saved, folder := range map[string]string{savedWork: workFolder, savedTemp: tempFolder, savedShm: criu.SharedMemory, savedImage: imageFolder} {
		if saved := filepath.Join(t.dirs().Checkpoint, saved); exists(saved) {
			if err := merge(saved, t.path(folder)); err != nil {
				return err
			}
		}
	}
	return nil
}

// merge moves from to the place of to. Where both are folders, what only to has stays.
func merge(from, to string) error {
	if !isFolder(from) || !isFolder(to) {
		return cmp.Or(stage.RemoveAll(to), os.Rename(from, to))
	}
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err := merge(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return cmp.Or(err, os.Remove(from))
}

func isFolder(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

func emptyFolders(dirs ...string) error {
	for _, dir := range dirs {
		if err := cmp.Or(stage.RemoveAll(dir), os.MkdirAll(dir, 0o777)); err != nil {
			return err
		}
	}
	return nil
}
