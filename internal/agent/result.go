package agent

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// maxLeftovers keeps a failure from being reported late.
const maxLeftovers = 1 << 30

// saveLeftovers lets the user fetch what a task that has no checkpoint had written when it failed.
func (s *supervisor) saveLeftovers(ctx context.Context) {
	found, err := s.scan()
	if err != nil || s.lineage.base != "" || found.signatures() == (signatures{}) {
		return
	}
	var size int64
	for _, e := range found.all() {
		size += e.Info.Size()
	}
	if size > maxLeftovers {
		return
	}
	o, _ := s.current()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = cmp.Or(s.saver.stage.Clear(), s.saver.stage.Link(ctx, found.all()))
	if err == nil {
		_, err = s.agent.store.Save(ctx, dirsIn(s.path(stageFolder)), checkpoint.SaveOptions{Prefix: wire.LeftoverPrefix(o.Prefix)})
	}
	s.agent.logFailure("saving a failed attempt's folders", err)
}

func (s *supervisor) saveResult(ctx context.Context) error {
	if s.how.Mode == wire.ModeSnapshot && !s.saver.everSaved() {
		s.warnUnsaved()
	}
	tree := stage.Tree{From: s.dirs().Output, To: outputFolder, Home: s.dir}
	if s.how.Mode == wire.ModeProcess {
		tree.Alias = criu.Home
	}
	outputs, err := stage.Scan(tree)
	if err != nil {
		return err
	}
	dir := tree.From
	if slices.ContainsFunc(outputs, func(e stage.Entry) bool {
		return e.Info.Mode().Type() == fs.ModeSymlink || e.Path != s.path(e.Name)
	}) {
		if err := cmp.Or(s.saver.stage.Clear(), s.saver.stage.Link(ctx, outputs)); err != nil {
			return fmt.Errorf("following the links in the outputs: %w", err)
		}
		dir = dirsIn(s.path(stageFolder)).Output
	}
	if i := slices.IndexFunc(outputs, func(e stage.Entry) bool { return e.Foreign }); i >= 0 {
		name, _ := filepath.Rel(outputFolder, outputs[i].Name)
		s.warn("the output %q is stored as a link to %q, without data: that is no file in the task's own folders", name, outputs[i].Target)
	}
	_, err = s.save(ctx, checkpoint.Dirs{Output: dir}, checkpoint.SaveOptions{Work: s.snapshot().Work, Result: true})
	return err
}
