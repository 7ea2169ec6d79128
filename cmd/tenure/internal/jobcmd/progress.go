package jobcmd

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/tenure/tenure/spot/runner"
)

const barSteps = 1000

// progress writes a line for each event and, on a terminal, keeps a bar beneath them.
type progress struct {
	w   io.Writer
	bar *progressbar.ProgressBar
}

func newProgress(w io.Writer) *progress {
	f, ok := w.(*os.File)
	return &progress{w: w, bar: progressbar.NewOptions(barSteps,
		progressbar.OptionSetWriter(w), progressbar.OptionSetVisibility(ok && term.IsTerminal(int(f.Fd()))),
		progressbar.OptionSetWidth(20), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))}
}

func (p *progress) show(e runner.Event) {
	if e.Kind != runner.EventProgress {
		p.close()
		fmt.Fprintln(p.w, e.Time.Format(time.DateTime), e)
	}
	s := e.Summary
	p.bar.Describe(fmt.Sprintf("%d/%d done, %d running, %d revoked, cost %.2f", s.Succeeded, s.Tasks, s.Running, s.Revocations, s.Cost))
	// A full bar would never be drawn again. One that cannot be drawn is no reason to stop a job.
	_ = p.bar.Set(min(int(s.Done*barSteps), barSteps-1))
}

func (p *progress) close() { _ = p.bar.Clear() }
