package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/wire"
)

const stateFile = "state.json"

// A Task is a program's view of the task that it runs, in checkpoint mode
// "request". Call Load at the start, and SaveIfRequested wherever the state is
// consistent. A program that writes its own files uses Requested and Saved.
type Task struct {
	Dirs
	Index   int // from 0
	Attempt int // from 1

	request string
}

// CurrentTask reads the environment that the agent sets. Outside Tenure no
// checkpoint is ever found or requested, and Output is the current folder.
func CurrentTask() Task {
	t := Task{
		Dirs:    Dirs{Checkpoint: os.Getenv(wire.EnvCheckpointDir), Output: os.Getenv(wire.EnvOutputDir)},
		request: os.Getenv(wire.EnvRequest),
	}
	if t.Output == "" {
		t.Output = "."
	}
	t.Index, _ = strconv.Atoi(os.Getenv(wire.EnvTaskIndex))
	attempt, _ := strconv.Atoi(os.Getenv(wire.EnvAttempt))
	t.Attempt = max(1, attempt)
	return t
}

// Load decodes into state, a pointer, what SaveIfRequested last stored. It
// reports false, and leaves state alone, when the task starts from the beginning.
func (t Task) Load(state any) (bool, error) {
	if t.Checkpoint == "" {
		return false, nil
	}
	name := filepath.Join(t.Checkpoint, stateFile)
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, state); err != nil {
		return false, fmt.Errorf("%s: %w", name, err)
	}
	return true, nil
}

// SaveIfRequested stores state as JSON if a checkpoint is wanted. Otherwise it
// costs one system call. After an error the request stands.
func (t Task) SaveIfRequested(state any) error {
	if !t.Requested() {
		return nil
	}
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(t.Checkpoint, stateFile), data, 0o600); err != nil {
		return err
	}
	return t.Saved()
}

// Requested reports whether a checkpoint is wanted.
func (t Task) Requested() bool { return exists(t.request) }

// Saved answers a request once both folders are up to date. It returns when
// the agent has its copy, so nothing written afterwards is in the checkpoint.
func (t Task) Saved() error {
	if err := os.Remove(t.request); err != nil {
		return err
	}
	for exists(t.request+wire.HoldSuffix) && !t.Requested() {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
