package instance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/machine"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/spot/checkpoint"
)

// A guest is a component whose scripts run on the instance of another. Each
// script is an attempt beside the program's, and ends with the program's run.

// The agent gives every attempt a folder of its own, two below the agent's. A guest's
// attempts share one beside these, whose name is their first argument.
const (
	// enterHome then turns pairs of arguments, up to "--", into variables that hold paths.
	enterHome = `top=$(cd ../.. && pwd) && mkdir -p "$top/$1" && cp -Rpf . "$top/$1" && cd "$top/$1" || exit; mark=$top/$2; shift 2
while [ "$1" != -- ]; do export "$1=$PWD/$2"; shift 2; done; shift; `
	// runAndStay does not end with its script, because the agent would kill the daemons that this has started.
	runAndStay = enterHome + `"$@" || exit; : >"$mark"; while sleep 3600; do :; done`
	// awaitMark is a second attempt, whose end says that the script has succeeded.
	awaitMark = `until [ -e "../../$1" ]; do sleep 0.1; done; rm "../../$1"`
	runOnce   = enterHome + `exec "$@" >/dev/null 2>&1`

	waiterSuffix = "-wait"
)

func init() {
	machine.InstanceOf = func(controller heal.Controller) machine.Instance {
		if c, ok := controller.(*Controller); ok {
			return host{c}
		}
		return nil
	}
}

// A host is a Controller as its guests use it. They reach its state only through view and amend.
type host struct{ c *Controller }

// A hostView is what guests know of an instance. It is zero if there is none that can run scripts.
type hostView struct {
	id, address string
	// prefix is where a guest keeps objects, which go when the run does.
	prefix   string
	attempts []wire.Attempt
	status   wire.Status
}

var errNoInstance = errors.New("its host has no instance that runs")

func (h host) view(ctx context.Context) (hostView, error) {
	s, err := h.c.load(ctx, mainRecord)
	if s == nil || s.Instance == "" {
		return hostView{}, err
	}
	v := hostView{id: s.Launch.ID, address: s.Host, prefix: s.runPrefix(), attempts: s.Control.Attempts}
	// An operation of the host may take minutes, and finds out by itself if the instance is lost.
	if !h.c.mu.TryLock() {
		v.status, err = link.ReadStatus(ctx, h.c.site.Bucket, s.Launch.Boot.Prefix)
		return v, err
	}
	defer h.c.mu.Unlock()
	v.status, err = h.c.watch(ctx, s)
	if lost, isLost := errors.AsType[lostError](err); isLost && !lost.notice {
		return hostView{}, nil
	} else if isLost {
		return v, nil
	}
	return v, err
}

// amend changes the attempts of the instance's present run.
func (h host) amend(ctx context.Context, change func([]wire.Attempt) []wire.Attempt) error {
	h.c.mu.Lock()
	defer h.c.mu.Unlock()
	s, err := h.c.load(ctx, mainRecord)
	if s == nil || !s.Ready {
		return cmp.Or(err, errNoInstance)
	}
	s.Control.Attempts = change(s.Control.Attempts)
	return h.c.order(ctx, s)
}

// find returns the attempts whose IDs begin so.
func (v hostView) find(stem string) []wire.Attempt {
	return slices.DeleteFunc(slices.Clone(v.attempts), func(a wire.Attempt) bool { return !strings.HasPrefix(a.ID, stem) })
}

func (v hostView) statusOf(attempt wire.Attempt) wire.AttemptStatus {
	if i := slices.IndexFunc(v.status.Attempts, func(a wire.AttemptStatus) bool { return a.ID == attempt.ID }); i >= 0 {
		return v.status.Attempts[i]
	}
	return wire.AttemptStatus{}
}

func guestStem(name string) string { return "guest-" + label.Digest(name) + "-" }

func (h host) CopyLogs(ctx context.Context, guest string, cursor map[string]string, w io.Writer) error {
	v, err := h.view(ctx)
	stem := roleProgram
	if guest != "" {
		stem = guestStem(guest)
	}
	for _, attempt := range v.find(stem) {
		if err == nil {
			cursor[attempt.Prefix], err = link.CopyLog(ctx, h.c.site.Bucket, attempt.Prefix, cursor[attempt.Prefix], w)
		}
	}
	return err
}

func (h host) Guest(name, workDir, logFile string) machine.Machine {
	return guest{host: h, name: name, workDir: workDir, logFile: logFile}
}

type guest struct {
	host
	name, workDir, logFile string
}

func (g guest) stem(slot string) string { return guestStem(g.name) + label.Digest(slot) + "-" }

func (g guest) Locate(ctx context.Context) (id, host string, err error) {
	v, err := g.view(ctx)
	return v.id, v.address, err
}

func (g guest) Begin(ctx context.Context, slot string, job machine.Job) error {
	return g.begin(ctx, slot, runAndStay, job)
}

func (g guest) begin(ctx context.Context, slot, wrapper string, job machine.Job) error {
	if err := g.End(ctx, slot); err != nil {
		return err
	}
	v, err := g.view(ctx)
	if v.id == "" {
		return cmp.Or(err, errNoInstance)
	}
	id := g.stem(slot) + rand.Text()[:8]
	attempt := wire.Attempt{
		ID: id, Prefix: v.prefix + id + "/", Number: 1, Env: job.Env, Secrets: job.Secrets, Checkpoint: wire.Checkpoint{Mode: wire.ModeNone},
		Command: []string{"sh", "-c", wrapper, "tenure", guestStem(g.name) + "home", id},
	}
	for _, variable := range slices.Sorted(maps.Keys(job.Files)) {
		attempt.Command = append(attempt.Command, variable, remotePath(job.Files[variable]))
	}
	attempt.Command = slices.Concat(attempt.Command, []string{"--"}, job.Command)
	if job.Script != "" {
		attempt.Command = append(attempt.Command, remotePath(job.Script))
		if attempt.Inputs, err = g.upload(ctx, attempt.Prefix, job); err != nil {
			return err
		}
	}
	added := []wire.Attempt{attempt}
	if wrapper == runAndStay {
		added = append(added, wire.Attempt{
			ID: id + waiterSuffix, Prefix: attempt.Prefix + "waiter/", Number: 1, Checkpoint: attempt.Checkpoint,
			Command: []string{"sh", "-c", awaitMark, "tenure", id},
		})
	}
	return g.amend(ctx, func(attempts []wire.Attempt) []wire.Attempt { return append(attempts, added...) })
}

// remotePath is where a file of this machine is put, from the guest's folder.
func remotePath(file string) string {
	return path.Join(".tenure", label.Digest(filepath.Dir(file)), filepath.Base(file))
}

// upload stores the guest's folder, if it has one, and the files of a job.
func (g guest) upload(ctx context.Context, prefix string, job machine.Job) (inputs []wire.Input, err error) {
	stage, err := os.MkdirTemp("", "tenure-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(stage)
	for _, file := range append(slices.Collect(maps.Values(job.Files)), job.Script) {
		if err := copyPath(file, filepath.Join(stage, filepath.FromSlash(remotePath(file)))); err != nil {
			return nil, err
		}
	}
	for i, dir := range []string{g.workDir, stage} {
		if dir == "" {
			continue
		}
		saved, err := checkpoint.NewStore(g.c.site.Bucket).Save(ctx, checkpoint.Dirs{Output: dir}, checkpoint.SaveOptions{Prefix: prefix + "files-" + strconv.Itoa(i) + "/"})
		if err != nil {
			return nil, fmt.Errorf("uploading %s: %w", dir, err)
		}
		inputs = append(inputs, wire.Input{Manifest: saved.Key})
	}
	return inputs, nil
}

func copyPath(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	} else if info.IsDir() {
		return os.CopyFS(to, os.DirFS(from))
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm()|0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func (g guest) Poll(ctx context.Context, slot string) (machine.Result, error) {
	v, err := g.view(ctx)
	attempts := v.find(g.stem(slot))
	if err != nil {
		return machine.Result{}, err
	} else if len(attempts) == 0 {
		return machine.Result{Ended: true, Failure: errNoInstance.Error()}, nil
	}
	// The last is the waiter, or else the job itself.
	if v.statusOf(attempts[len(attempts)-1]).Phase == wire.PhaseSucceeded {
		return machine.Result{Ended: true}, nil
	}
	for _, attempt := range attempts {
		if status := v.statusOf(attempt); status.Phase.Over() {
			return machine.Result{Ended: true, Failure: cmp.Or(status.Error, "it was ended")}, nil
		}
	}
	return machine.Result{}, nil
}

func (g guest) Lingers(ctx context.Context, slot string) (bool, error) {
	v, err := g.view(ctx)
	attempts := v.find(g.stem(slot))
	return len(attempts) > 0 && !v.statusOf(attempts[0]).Phase.Over(), err
}

func (g guest) End(ctx context.Context, slot string) error {
	inSlot := func(a wire.Attempt) bool { return strings.HasPrefix(a.ID, g.stem(slot)) }
	v, err := g.view(ctx)
	attempts := v.find(g.stem(slot))
	if err != nil || len(attempts) == 0 {
		return err
	}
	if err := g.stop(ctx, slot); err != nil {
		return err
	}
	if log, _, err := logfile.Append(g.logFile); err == nil {
		_, _ = link.CopyLog(ctx, g.c.site.Bucket, attempts[0].Prefix, "", log) // recovery does not wait on a log
		log.Close()
	}
	err = g.amend(ctx, func(all []wire.Attempt) []wire.Attempt { return slices.DeleteFunc(all, inSlot) })
	if errors.Is(err, errNoInstance) {
		return nil
	}
	return errors.Join(err, link.DeleteAll(ctx, g.c.site.Bucket, attempts[0].Prefix))
}

// stop returns once no attempt of a slot runs.
func (g guest) stop(ctx context.Context, slot string) error {
	ordered := false
	return probe.Await(ctx, g.c.opts.Poll, func() error {
		v, err := g.view(ctx)
		if err != nil || !slices.ContainsFunc(v.find(g.stem(slot)), func(a wire.Attempt) bool { return !v.statusOf(a).Phase.Over() }) {
			return err
		}
		if !ordered {
			ordered = g.amend(ctx, func(all []wire.Attempt) []wire.Attempt {
				for i := range all {
					if strings.HasPrefix(all[i].ID, g.stem(slot)) {
						all[i].Stop = wire.StopNow
					}
				}
				return all
			}) == nil
		}
		return errors.New("a script's processes have not ended")
	})
}

func (g guest) Check(ctx context.Context, job machine.Job, limit time.Duration) error {
	const slot = "" // no operation has this name
	job.Command = append([]string{"timeout", "-s", "KILL", strconv.FormatFloat(limit.Seconds(), 'f', -1, 64)}, job.Command...)
	if err := g.begin(ctx, slot, runOnce, job); err != nil {
		return err
	}
	var result machine.Result
	err := probe.Await(ctx, g.c.opts.Poll, func() (err error) {
		result, err = g.Poll(ctx, slot)
		if err == nil && !result.Ended {
			err = errors.New("the check has not ended")
		}
		return err
	})
	if err == nil && result.Failure != "" {
		err = errors.New(result.Failure)
	}
	return err
}
