package jobcmd

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

// A submission is the flags that run and submit share.
type submission struct {
	*session
	limits *limitFlags
	dryRun bool
	env    []string
}

func newSubmission(cmd *cobra.Command) *submission {
	s := &submission{session: newSession(cmd), limits: newLimitFlags(cmd)}
	s.creates, s.opts.HandOver = true, true
	s.siteFlags(cmd)
	s.controllerFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.opts.Output, "output", "output", "the folder or bucket URL in which task N's outputs land, as N/; output/NAME if a running job has the default, or for submit any job")
	flags.BoolVar(&s.opts.Detach, "detach", false, "on an interrupt, leave the instances running for the next run to adopt")
	flags.BoolVar(&s.opts.Standby, "standby", false, "wait for another controller of the state to die, and take over")
	flags.StringArrayVar(&s.env, "env", nil, "NAME=VALUE: a variable for every task, in place of the job file's; repeat it for more")
	flags.BoolVar(&s.opts.Reuse, "reuse", false, "after an edit, keep the results and checkpoints of the tasks that it has not changed")
	flags.BoolVar(&s.opts.KeepCheckpoints, "keep-checkpoints", false, "as --reuse, and let changed tasks go on from their checkpoints")
	flags.BoolVar(&s.dryRun, "dry-run", false, "check the job, credentials and bucket, and show the plan; launch nothing")
	return s
}

// siteFlags say where a job runs.
func (s *session) siteFlags(cmd *cobra.Command) {
	s.providerFlag(cmd, "a provider's URL; repeat it to span several (default: as this job had, or local://)")
	flags := cmd.Flags()
	flags.StringVar(&s.opts.Bucket, "bucket", "", "a folder, or an s3://, gs:// or azblob:// URL (default: as this job had, or inside the state)")
	flags.StringArrayVar(&s.opts.Agents, "agent", nil, "a tenure-agent executable for the instances; repeat it for each architecture")
}

// controllerFlags are those of every command that may become the controller.
func (s *session) controllerFlags(cmd *cobra.Command) {
	s.controls = true
	s.health.Define(cmd)
	cli.DurationFlag(cmd, &s.opts.Lease, "lease", 30*time.Second, "how long a PostgreSQL state waits for a silent controller")
	cmd.Flags().BoolVarP(&s.quiet, "quiet", "q", false, "show no progress")
}

// withJob reads the job file, and calls do unless this is a dry run. rival
// says whether another job keeps this one from the default output folder.
func (s *submission) withJob(cmd *cobra.Command, path string, rival func(runner.Report) bool, do func(*runner.Runner, runner.Job) error) error {
	job, err := runner.ReadJobFile(path)
	if err == nil {
		err = setVariables(&job, s.env)
	}
	if err != nil {
		return cli.BadInput(err)
	}
	if !cmd.Flags().Changed("output") {
		if err := s.chooseOutput(cmd, job.Name, rival); err != nil {
			return err
		}
	}
	return s.with(cmd, func(r *runner.Runner) error {
		if s.dryRun {
			return showPlan(cmd, r, job)
		}
		if err := s.limits.store(cmd, r); err != nil {
			return err
		}
		return do(r, job)
	})
}

// chooseOutput gives a job a folder of its own inside the default one, if it had that before or would collide with another.
func (s *submission) chooseOutput(cmd *cobra.Command, name string, rival func(runner.Report) bool) error {
	shared, err := filepath.Abs(s.opts.Output)
	if err != nil {
		return err
	}
	own := filepath.Join(shared, name)
	return s.with(cmd, func(r *runner.Runner) error {
		reports, err := r.List(cmd.Context())
		if i := slices.IndexFunc(reports, func(job runner.Report) bool { return job.Name == name }); i >= 0 {
			if reports[i].Output == own {
				s.opts.Output = own
			}
		} else if slices.ContainsFunc(reports, func(job runner.Report) bool { return job.Output == shared && rival(job) }) {
			cmd.PrintErrf("another job has the folder %s, so these outputs go to %s\n", s.opts.Output, filepath.Join(s.opts.Output, name))
			s.opts.Output = own
		}
		return err
	})
}

// Run returns the command that runs a job file, whether a bag of tasks or a graph.
func Run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run JOB",
		Short: "Run a job to completion, or resume it",
		Long: `Run the tasks of a job file on spot instances, with checkpoints, until all have
finished. The same command again resumes the job: it adopts what still runs and
repeats no finished task. An interrupt checkpoints the job's tasks and terminates
its instances; another, a second or more later, leaves them running and exits.

If the state has a controller already, that one runs the job. This command
follows it, and takes over if the controller exits.`,
		Example: `  tenure run job.yaml
  tenure run job.yaml --provider 'local://?mtbf=2h&seed=1&speed=3600' --output results
  tenure run job.yaml --provider aws://us-east-1 --bucket 's3://my-bucket?region=us-east-1' --dry-run`,
		Args: cobra.ExactArgs(1),
	}
	s := newSubmission(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		progress := s.showProgress(cmd, false)
		defer progress.close()
		running := func(other runner.Report) bool { return other.State == runner.JobRunning && !other.Unattended }
		return s.withJob(cmd, args[0], running, func(r *runner.Runner, job runner.Job) error {
			report, err := r.Run(cmd.Context(), job)
			progress.close()
			if report.Name == "" {
				return err
			}
			return errors.Join(err, showReport(cmd, report, false), s.passOn(cmd, r, job.Name))
		})
	}
	return cmd
}

func submit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit JOB",
		Short: "Record a job for the state's controller, and return at once",
		Long: `Check a job, upload its files and record it. With a folder as the state, start a
controller in the background unless one is alive; it exits when no job is left.
A PostgreSQL state needs "tenure serve" somewhere.`,
		Example: "  tenure submit sweep.yaml --output results\n  tenure wait sweep",
		Args:    cobra.ExactArgs(1),
	}
	s := newSubmission(cmd)
	s.onlySubmits = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.withJob(cmd, args[0], func(runner.Report) bool { return true }, func(r *runner.Runner, job runner.Job) error {
			report, err := r.Submit(cmd.Context(), job, runner.JobOptions{Detach: true})
			if err != nil {
				return err
			}
			for _, warning := range report.Warnings {
				cmd.PrintErrln("warning:", warning)
			}
			if !report.Unattended || !s.isFolder() {
				cli.WarnUnused(cmd, "unless submit starts the controller; another keeps the sources that it was started with", "health")
			}
			if report.Unattended {
				if err := s.startController(cmd); err != nil {
					return err
				}
			}
			return cli.Report(cmd, overviewOf(report), func(w io.Writer) { fmt.Fprintln(w, "submitted", report.Name) })
		})
	}
	return cmd
}

func wait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [NAME]",
		Short: "Follow a job until it ends, and exit as run would; by default the latest job",
		Long: `Follow a job until it ends. While the state has no controller, this command is
one. An interrupt ends only the waiting: the job goes on.`,
		Example: "  tenure wait sweep && cat output/0/result",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	s.controllerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		progress := s.showProgress(cmd, false)
		defer progress.close()
		return s.with(cmd, func(r *runner.Runner) error {
			before, _ := r.List(cmd.Context()) // Wait reports what is wrong
			report, err := r.Wait(cmd.Context(), jobName(args))
			progress.close()
			if report.Name == "" {
				return err
			}
			var earlier runner.Report
			if i := slices.IndexFunc(before, func(job runner.Report) bool { return job.Name == report.Name }); i >= 0 {
				earlier = before[i]
			}
			for _, warning := range earlier.Warnings {
				cmd.PrintErrln("earlier warning:", warning)
			}
			err = errors.Join(err, showReport(cmd, report, false))
			if earlier.State == runner.JobRunning {
				err = errors.Join(err, s.passOn(cmd, r, ""))
			}
			return err
		})
	}
	return cmd
}
