package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/spot/checkpoint"
)

// gatherFolder, in the leader's attempt's folder, holds another node's outputs on their way into its own.
const gatherFolder = "gathered"

// gather waits for the other nodes' results and adds them to the leader's
// outputs, so that the leader's result exists only if all of them do.
func (s *supervisor) gather(ctx context.Context) error {
	ctx, cancel := s.until(ctx, orders.stopping)
	defer cancel()
	for rank := 1; rank < len(s.node.Members); rank++ {
		result, err := s.awaitResult(ctx, rank)
		if err != nil {
			return err
		}
		theirs := s.path(gatherFolder)
		if err := emptyFolders(theirs); err != nil {
			return err
		}
		if _, err := s.fetch(ctx, result, checkpoint.Dirs{Output: theirs}); err != nil {
			return fmt.Errorf("the outputs of node %d: %w", rank, err)
		}
		if entries, _ := os.ReadDir(theirs); len(entries) > 0 && s.snapshot().Restored != "" && !s.node.SavesAll {
			s.warn("the outputs of node %d are only those since the last restart; checkpoint.from: all keeps the rest", rank)
		}
		if err := addOutputs(theirs, s.dirs().Output, "node-"+strconv.Itoa(rank)); err != nil {
			return fmt.Errorf("adding the outputs of node %d: %w", rank, err)
		}
	}
	return nil
}

func (s *supervisor) awaitResult(ctx context.Context, rank int) (string, error) {
	slow := time.AfterFunc(s.patience(), func() { s.warn("node 0 has finished, and waits for node %d", rank) })
	defer slow.Stop()
	for {
		result, err := s.resultOf(ctx, rank)
		if result != "" {
			return result, nil
		}
		s.agent.logFailure("waiting for another node's result", err)
		if err := retry.Sleep(ctx, s.agent.latestControl().Poll); err != nil {
			return "", err
		}
	}
}

// addOutputs moves the content of from into to. What would replace something else goes into the folder aside there.
func addOutputs(from, to, aside string) error {
	if err := moveFree(from, to); err != nil {
		return err
	}
	if left, err := os.ReadDir(from); len(left) == 0 {
		return err
	}
	aside = filepath.Join(to, aside)
	if exists(aside) {
		return fmt.Errorf("some have the names of others, and %s is taken too", filepath.Base(aside))
	}
	return os.Rename(from, aside)
}

// moveFree moves what has no namesake in to, and removes what is equal to its namesake.
func moveFree(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch {
		case !exists(target):
			err = cmp.Or(err, os.Rename(source, target))
		case entry.IsDir() && isFolder(target):
			err = cmp.Or(err, os.Chmod(source, 0o700), moveFree(source, target))
			_ = os.Remove(source) // it stays if anything is left in it
		case isFile(source) && isFile(target) && stage.SameContent(source, target):
			err = cmp.Or(err, os.Remove(source))
		}
	}
	return err
}

func isFile(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.Mode().IsRegular()
}
