package jobcmd

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tenure/tenure/spot/runner"
)

const (
	barSteps = 1000
	// eventBacklog is how many events wait for a reader that has paused. Later ones are dropped, rather than hold up the controller.
	eventBacklog = 10_000
)

// progress writes a line for each event and, for one job on a terminal, keeps a bar beneath them.
type progress struct {
	w      io.Writer
	bar    *progressbar.ProgressBar
	named  bool // each line says which job it is about
	events chan runner.Event
	// close returns once everything is written.
	close func()
}

// showProgress has the Runner's events written to standard error, unless the command is quiet.
func (s *session) showProgress(cmd *cobra.Command, manyJobs bool) *progress {
	p := &progress{w: cmd.ErrOrStderr(), named: manyJobs, close: func() {}}
	if s.quiet {
		return p
	}
	f, isFile := p.w.(*os.File)
	p.bar = progressbar.NewOptions(barSteps,
		progressbar.OptionSetWriter(p.w), progressbar.OptionSetVisibility(isFile && !manyJobs && term.IsTerminal(int(f.Fd()))),
		progressbar.OptionSetWidth(20), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))
	p.events = make(chan runner.Event, eventBacklog)
	var writing sync.WaitGroup
	writing.Go(func() {
		for e := range p.events {
			p.show(e)
		}
		_ = p.bar.Clear()
	})
	p.close = sync.OnceFunc(func() {
		close(p.events)
		writing.Wait()
	})
	s.opts.OnEvent = func(e runner.Event) {
		select {
		case p.events <- e:
		default:
		}
	}
	return p
}

// show ignores errors: progress that cannot be shown is no reason to stop a job.
func (p *progress) show(e runner.Event) {
	if e.Kind != runner.EventProgress {
		_ = p.bar.Clear()
		stamp := e.Time.Format(time.DateTime)
		if p.named {
			stamp += " " + e.Job + ":"
		}
		fmt.Fprintln(p.w, stamp, e)
	}
	s := e.Summary
	p.bar.Describe(fmt.Sprintf("%d/%d done, %d running, %d revoked, cost %.2f", s.Succeeded, s.Tasks, s.Running, s.Revocations, s.Cost))
	_ = p.bar.Set(min(int(s.Done*barSteps), barSteps-1)) // a full bar would never be drawn again
}
