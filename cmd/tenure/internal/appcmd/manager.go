package appcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/drain"
	_ "github.com/tenure/tenure/drivers/local" // the one provider that every build has
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/protocol"
)

// platforms is filled by the files that link their SDKs.
var platforms = map[string]app.Platform{}

// managerFlags are the flags of the commands that operate on applications.
type managerFlags struct {
	state     string
	locations []string
	restarts  int
	opts      app.Options
	health    drain.Flag
}

func (f *managerFlags) addState(cmd *cobra.Command) {
	f.restarts = cmp.Or(f.restarts, 5)
	cmd.Flags().StringVar(&f.state, "state", ".tenure", "the `folder` that holds the applications' state and logs")
}

func (f *managerFlags) addSupervision(cmd *cobra.Command) {
	f.addState(cmd)
	flags, supervisor := cmd.Flags(), &f.opts.Supervisor
	flags.StringArrayVar(&f.locations, "location", nil, "run what the file places in NAME at URL, as `NAME=URL` (repeatable)")
	flags.StringVar(&f.opts.Bucket, "bucket", "", "the `URL` of the bucket through which cloud instances are driven")
	flags.StringArrayVar(&f.opts.Agents, "agent", nil, "the `path` of a tenure-agent for cloud instances (repeatable)")
	flags.IntVar(&f.restarts, "restarts", f.restarts, "failures in a row after which a component is still repaired: at least 1, or -1 for no limit")
	cli.DurationFlag(cmd, &supervisor.Poll, "poll", 0, "time between observations of a component (default 1s)")
	cli.DurationFlag(cmd, &supervisor.Backoff, "backoff", 0, "wait before repairing a second failure in a row, doubled for each further one (default 1s)")
	cli.DurationFlag(cmd, &supervisor.Patience, "patience", 0, "time for which dependents keep running while a component is restarted at the same address")
	cli.DurationFlag(cmd, &supervisor.Stable, "stable", 0, "time for which a component must work for its failures to be forgotten (default 1m)")
}

func (f *managerFlags) options(cmd *cobra.Command, onEvent func(heal.Event)) (opts app.Options, err error) {
	if f.restarts == 0 {
		return opts, cli.BadInput(errors.New("--restarts must be at least 1, or -1 for no limit"))
	}
	opts = f.opts
	opts.Platforms, opts.Supervisor.Restarts = platforms, f.restarts
	opts.Supervisor.Logger, opts.Supervisor.OnEvent = cli.Logger(cmd), onEvent
	if opts.Risk, err = f.health.Start(cmd); err != nil {
		return opts, err
	}
	opts.Locations, err = assignments("--location", f.locations)
	return opts, err
}

func (f *managerFlags) manager(cmd *cobra.Command, onEvent func(heal.Event)) (*app.Manager, error) {
	opts, err := f.options(cmd, onEvent)
	if err != nil {
		return nil, err
	}
	return app.New(f.state, opts)
}

// progress prints events, except that nothing is found at the very beginning.
func progress(w io.Writer) func(heal.Event) {
	mentioned := map[string]bool{}
	return func(event heal.Event) {
		if mentioned[event.Component] || event.Kind != heal.EventObserved || event.State != protocol.Unavailable {
			fmt.Fprintln(w, event.Time.Format("15:04:05.000"), event)
		}
		mentioned[event.Component] = true
	}
}

// nameOf names a template without a template_name after its file.
func nameOf(file *application, path string) string {
	if file.Name != "" {
		return file.Name
	}
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// loadRunnable reads a file, with what each of its components runs, and prints its warnings. The error holds all its problems.
func (l *fileLoader) loadRunnable(cmd *cobra.Command, manager *app.Manager, path string) (a app.Application, warnings []string, err error) {
	file, err := l.load(path)
	if err != nil {
		return a, nil, err
	}
	var problems error
	if file.Template != nil {
		a, problems = app.FromTOSCA(file.Template, filepath.Dir(path))
	} else {
		a, problems = app.FromCompose(file.Project)
	}
	a.Name = nameOf(file, path)
	if a.File, err = filepath.Abs(path); err != nil {
		return a, nil, err
	}
	warnings, err = manager.Check(a)
	warnings = append(file.Warnings, warnings...)
	printWarnings(cmd.ErrOrStderr(), warnings)
	return a, warnings, blame(path, errors.Join(problems, err))
}

// blame marks an error that the application's file has caused.
func blame(path string, err error) error {
	if errors.Is(err, app.ErrInvalid) {
		return cli.BadInput(fmt.Errorf("%s: %w", path, err))
	}
	return err
}

// checkFile keeps a file from standing for an application that another has deployed under the same name.
func checkFile(manager *app.Manager, name, path, advice string) error {
	err := manager.CheckFile(name, path)
	if errors.Is(err, app.ErrOtherFile) {
		return cli.BadInput(fmt.Errorf("%s: %w: %s", path, err, advice))
	}
	return err
}

// chooseApplication takes the name of a deployed application, its file, or nothing if there is only one.
func chooseApplication(manager *app.Manager, state string, args []string) (string, error) {
	names, err := manager.Names()
	if err != nil {
		return "", err
	}
	if len(args) == 0 {
		switch len(names) {
		case 0:
			return "", cli.BadInput(fmt.Errorf("no application is deployed in %s", state))
		case 1:
			return names[0], nil
		}
		return "", cli.BadInput(fmt.Errorf("name one of the applications in %s: %s", state, strings.Join(names, ", ")))
	}
	name := args[0]
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && !slices.Contains(names, name) {
		file, err := (&fileLoader{lenient: true}).load(name)
		if err != nil {
			return "", err
		}
		name = nameOf(file, name)
		if err := checkFile(manager, name, args[0], "if you mean that one, give its name"); err != nil {
			return "", err
		}
	}
	if !slices.Contains(names, name) {
		return "", cli.BadInput(fmt.Errorf("application %q is not deployed in %s", name, state))
	}
	return name, nil
}
