package jobcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

type checkReport struct {
	OK       bool              `json:"ok"`
	Findings []drivers.Finding `json:"findings"`
}

func check() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [JOB]",
		Short: "Try a provider and a bucket for a job, and launch nothing",
		Long: `Try the credentials, permissions, quota, bucket, network, machine image and agent
that a job needs, and print the remedy for each fault. Without a job it checks
for one small instance. It exits with 1 if a check fails; a warning is no failure.`,
		Example: "  tenure check job.yaml --provider aws://us-east-1 --bucket 's3://my-bucket?region=us-east-1'",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	s.creates = true
	s.siteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var job runner.Job
		if len(args) > 0 {
			if job, err = runner.ReadJobFile(args[0]); err != nil {
				return cli.BadInput(err)
			}
		}
		return s.with(cmd, func(r *runner.Runner) error {
			findings, err := r.Check(cmd.Context(), job)
			if err != nil {
				return err
			}
			failed := slices.ContainsFunc(findings, func(f drivers.Finding) bool { return f.Verdict == drivers.VerdictFailed })
			report := checkReport{OK: !failed, Findings: findings}
			if err := cli.Report(cmd, report, report.print); err != nil || report.OK {
				return err
			}
			return errors.New("a check has failed")
		})
	}
	return cmd
}

func (r checkReport) print(w io.Writer) {
	fmt.Fprintln(w, "PROVIDER\tCHECK\tRESULT\tDETAIL")
	for _, f := range r.Findings {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", cmp.Or(f.Provider, "-"), f.Subject, f.Verdict, f.Detail)
		if f.Remedy != "" {
			fmt.Fprintf(w, "\t\t\tremedy: %s\n", f.Remedy)
		}
	}
}
