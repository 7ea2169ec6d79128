package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/cmd/tenure/internal/bmcurl"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/sched/health"
	"github.com/tenure/tenure/sched/health/bmc"
)

const (
	// thisMachine is what a controller without MACHINE= describes.
	thisMachine = "localhost"
	// firstPollWait is how long work is held back for the controllers' first verdicts.
	firstPollWait = 15 * time.Second
)

// parameters lists what each scheme's query may set.
var parameters = map[string][]string{
	"kube":  {"level", "kubeconfig", "context", "problems"},
	"ipmi":  {"level", "every"},
	"https": {"level", "every", "ca"},
	"http":  {"level", "every"},
}

// watchCluster is replaced by the file that links Kubernetes.
var watchCluster = func(context.Context, string, url.Values) (cluster, error) {
	return nil, cli.BadInput(errors.New("this build, with the tag nocloud, has no Kubernetes"))
}

type watchedController struct {
	*bmc.Monitor
	machine string
	every   time.Duration
	drainAt health.Level
}

// A source is one value of the flag: [MACHINE=]URL.
type source struct {
	machine string
	url     *url.URL
	query   url.Values
	drainAt health.Level
}

// parseSource never repeats text in an error, since a password may have been put in it.
func parseSource(text string) (s source, err error) {
	if machine, rest, found := strings.Cut(text, "="); found && !strings.Contains(machine, "://") {
		s.machine, text = machine, rest
	}
	s.url, err = url.Parse(text)
	if err == nil {
		s.query, err = url.ParseQuery(s.url.RawQuery)
	}
	if err != nil || !strings.Contains(text, "://") || parameters[s.url.Scheme] == nil {
		return s, errors.New("a source is kube://NAMESPACE, ipmi://, ipmi://USER@HOST or https://USER@HOST")
	}
	for key := range s.query {
		if known := parameters[s.url.Scheme]; !slices.Contains(known, key) {
			return s, fmt.Errorf("%s:// has no parameter %.40q, only %s", s.url.Scheme, key, strings.Join(known, ", "))
		}
	}
	if s.machine != "" && s.url.Scheme == "kube" {
		return s, errors.New("kube:// names its own nodes, and takes no MACHINE=")
	}
	level := strings.ToLower(cmp.Or(s.query.Get("level"), "warning"))
	if s.drainAt.UnmarshalText([]byte(level)) != nil || s.drainAt < health.Warning {
		return s, fmt.Errorf("level is warning or critical, not %.40q", level)
	}
	return s, nil
}

func (w *watcher) add(text string) error {
	s, err := parseSource(text)
	if err != nil {
		return cli.BadInput(err)
	}
	if s.url.Scheme != "kube" {
		return cli.BadInput(w.addController(s))
	}
	c, err := watchCluster(w.cmd.Context(), s.url.Host, s.query)
	if err == nil {
		w.clusters = append(w.clusters, watchedCluster{c, s.drainAt})
	}
	return err
}

func (w *watcher) addController(s source) error {
	every, err := units.ParseDuration(cmp.Or(s.query.Get("every"), "1m"))
	if err != nil || every <= 0 {
		return fmt.Errorf("every is a duration such as 30s, not %.40q", s.query.Get("every"))
	}
	c, err := bmcurl.Open(cmp.Or(s.machine, thisMachine), s.url.String(), s.query.Get("ca"), cli.Warnings(w.cmd))
	if err != nil {
		return err
	}
	monitor := bmc.NewMonitor(c, bmc.Options{Interval: every, Logger: cli.Logger(w.cmd).With("machine", c.Name)})
	w.controllers = append(w.controllers, watchedController{monitor, c.Name, every, s.drainAt})
	return nil
}

// startControllers waits a little for the first polls, so that no work begins on a machine that
// is at risk already. A controller that fails only draws a warning: it may be back at the next poll.
func (w *watcher) startControllers() {
	ctx := w.cmd.Context()
	var firstPolls sync.WaitGroup
	for _, c := range w.controllers {
		firstPolls.Go(func() {
			if _, err := c.Check(ctx); err != nil && ctx.Err() == nil {
				cli.Warnf(w.cmd, "--health: %s is not judged until its controller answers: %v", c.machine, err)
			}
			time.AfterFunc(c.every, func() { c.Run(ctx) })
		})
	}
	waiting, done := context.WithTimeout(ctx, firstPollWait)
	defer done()
	go func() {
		firstPolls.Wait()
		done()
	}()
	<-waiting.Done()
}
