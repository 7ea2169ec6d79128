package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/ports"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/spot/checkpoint"
)

// An exec check runs on the instance as an attempt beside the program's, whose
// end is the verdict. Both scripts take the interval, the timeout, the failures
// allowed and then the check's command.
const (
	untilPassing = `t=$2; shift 3; until timeout -s KILL "$t" "$@" >/dev/null 2>&1; do sleep 0.2; done`
	untilFailing = `i=$1 t=$2 most=$3 n=0; shift 3
while [ "$n" -lt "$most" ]; do sleep "$i"; if timeout -s KILL "$t" "$@" >/dev/null 2>&1; then n=0; else n=$((n+1)); fi; done; exit 1`
)

// The roles of the attempts of one run. The program's comes first in a Control.
const (
	roleProgram = "program"
	roleReady   = "ready"
	roleWatch   = "watch"
)

func (s *state) attemptID(role string) string { return role + "-" + strconv.Itoa(s.Run) }
func (s *state) runPrefix() string            { return s.Launch.Boot.Prefix + "run-" + strconv.Itoa(s.Run) + "/" }

func (s *state) attempt(status wire.Status, role string) wire.AttemptStatus {
	id := s.attemptID(role)
	if i := slices.IndexFunc(status.Attempts, func(a wire.AttemptStatus) bool { return a.ID == id }); i >= 0 {
		return status.Attempts[i]
	}
	return wire.AttemptStatus{}
}

// runEnded says why the program has ended or failed its exec check, if it has.
func runEnded(s *state, status wire.Status) error {
	if program := s.attempt(status, roleProgram); program.Phase.Over() {
		return errors.New(cmp.Or(program.Error, "the program has ended"))
	}
	if s.attempt(status, roleWatch).Phase.Over() {
		return errors.New("its check keeps failing")
	}
	return nil
}

// await polls the agent until done returns nil, or the instance is lost.
// A notice is no loss to a program that is being stopped anyway.
func (c *Controller) await(ctx context.Context, s *state, done func(wire.Status) error) error {
	return probe.Await(ctx, c.opts.Poll, func() error {
		status, err := c.watch(ctx, s)
		switch lost, isLost := errors.AsType[lostError](err); {
		case lost.notice && s.Control.Attempts[0].Stop != "":
		case isLost:
			return backoff.Permanent(err)
		case err != nil:
			return err
		}
		return done(status)
	})
}

// start returns once the program passes its check, and otherwise orders it to stop.
func (c *Controller) start(ctx context.Context, s *state, addresses heal.Addresses) error {
	c.keepLog(ctx, s)
	if err := c.deleteAll(ctx, s.runPrefix()); err != nil {
		return err
	}
	if err := c.choosePort(s); err != nil {
		return err
	}
	s.Run, s.Definition, s.Uses, c.tally = s.Run+1, c.definition, addresses, probe.Tally{}
	program := c.program.Bind(s.Port, addresses)
	attempt := wire.Attempt{
		ID: s.attemptID(roleProgram), Prefix: s.runPrefix() + roleProgram + "/", Number: s.Run,
		Command: program.Command, Image: program.Image, Env: program.Env, Secrets: program.Secrets,
		Checkpoint: wire.Checkpoint{Mode: wire.ModeNone},
	}
	if c.opts.WorkDir != "" {
		files, err := checkpoint.NewStore(c.site.Bucket).Save(ctx, checkpoint.Dirs{Output: c.opts.WorkDir}, checkpoint.SaveOptions{Prefix: s.runPrefix() + "files/"})
		if err != nil {
			return fmt.Errorf("uploading %s: %w", c.opts.WorkDir, err)
		}
		attempt.Inputs = []wire.Input{{Manifest: files.Key}}
	}
	s.Control.Attempts = []wire.Attempt{attempt}
	err := c.bringUp(ctx, s, program.Check)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return errors.Join(err, c.orderStop(ctx, s))
	}
	return nil
}

func (c *Controller) choosePort(s *state) (err error) {
	switch {
	case c.program.Port != 0:
		s.Port = c.program.Port
	case s.Port != 0:
	case c.fleet.site.Simulated: // its instances share this machine with everything else
		s.Port, err = ports.Choose(c.portOwner(s))
	default: // below those that systems hand out
		s.Port = 10000 + int(crc32.ChecksumIEEE([]byte(s.Launch.ID))%20000)
	}
	return err
}

// portOwner is a file that exists for as long as the instance does, if the bucket is a folder.
func (c *Controller) portOwner(s *state) string {
	bucket, _ := url.Parse(c.site.BucketURL) // the bucket has been opened by it
	return filepath.Join(cmp.Or(bucket, &url.URL{}).Path, wire.ControlKey(s.Launch.Boot.Prefix))
}

func (c *Controller) bringUp(ctx context.Context, s *state, check heal.Check) error {
	if len(check.Exec) > 0 {
		s.Control.Attempts = append(s.Control.Attempts, checker(s, roleReady, untilPassing, check))
	}
	if err := c.order(ctx, s); err != nil {
		return err
	}
	var began time.Time
	err := c.await(ctx, s, func(status wire.Status) error {
		switch ready := s.attempt(status, roleReady); {
		case runEnded(s, status) != nil:
			return backoff.Permanent(runEnded(s, status))
		case status.Beat == 0:
			return fmt.Errorf("the agent of instance %s has not reported", s.Instance)
		case s.attempt(status, roleProgram).Phase != wire.PhaseRunning:
			return errors.New("the program has not begun")
		case ready.Phase == wire.PhaseFailed:
			return backoff.Permanent(fmt.Errorf("running the check: %s", ready.Error))
		case len(check.Exec) > 0 && ready.Phase != wire.PhaseSucceeded:
			return errors.New("it has not passed its check")
		case c.fleet.track(s).Address == "":
			return fmt.Errorf("instance %s has no address", s.Instance)
		}
		s.Host, began = c.fleet.track(s).Address, cmp.Or(began, time.Now())
		if !probe.Settled(check, began) {
			return errors.New("it has only just started")
		}
		return probe.Network(ctx, check, s.address())
	})
	if err != nil {
		return err
	}
	s.Ready = true
	if len(check.Exec) > 0 {
		s.Control.Attempts[1] = checker(s, roleWatch, untilFailing, check)
	}
	return c.order(ctx, s)
}

// checker returns an attempt that runs script with the program's image, files and variables.
func checker(s *state, role, script string, check heal.Check) wire.Attempt {
	check = probe.WithDefaults(check)
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }
	attempt := s.Control.Attempts[0]
	attempt.ID, attempt.Prefix = s.attemptID(role), s.runPrefix()+role+"/"
	attempt.Command = append([]string{"sh", "-c", script, "check", seconds(check.Interval), seconds(check.Timeout), strconv.Itoa(check.Failures)}, check.Exec...)
	return attempt
}

func (c *Controller) orderStop(ctx context.Context, s *state) error {
	s.Ready, s.Control.Attempts = false, s.Control.Attempts[:1]
	s.Control.Attempts[0].Stop = wire.StopNow
	return c.order(ctx, s)
}

// stop returns once the agent reports that the program has ended.
func (c *Controller) stop(ctx context.Context, s *state) error {
	if s == nil || len(s.Control.Attempts) == 0 {
		return nil
	}
	if err := c.orderStop(ctx, s); err != nil {
		return err
	}
	return c.await(ctx, s, func(status wire.Status) error {
		if !s.attempt(status, roleProgram).Phase.Over() {
			return errors.New("the program has not ended")
		}
		return nil
	})
}

// keepLog appends the latest run's output to the log file. Recovery does not wait on a log that cannot be had.
func (c *Controller) keepLog(ctx context.Context, s *state) {
	if c.opts.LogFile == "" || s.Run == 0 {
		return
	}
	log, _, err := logfile.Append(c.opts.LogFile)
	if err != nil {
		return
	}
	defer log.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, _ = link.CopyLog(ctx, c.site.Bucket, s.runPrefix()+roleProgram+"/", "", log)
}
