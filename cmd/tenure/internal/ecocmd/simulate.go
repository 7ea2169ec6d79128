package ecocmd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
	"github.com/tenure/tenure/sched/eco/replay"
)

type simulation struct {
	files                fleetFlags
	vms, customers, plot string
	migrate              bool
	only                 []string
	scale, price         float64
	sectors              int
	seed                 uint64
	idleTimeout          time.Duration
	costs                replay.Options
}

func simulateCommand() *cobra.Command {
	var s simulation
	cmd := &cobra.Command{
		Use:   "simulate --fleet FILE --vms FILE",
		Short: "Replay a trace of VMs under each placement policy",
		Long: `Replay a trace of VMs on a fleet under eco and the usual baselines, beside a
lower bound on energy. Only eco migrates, changes frequencies or cuts CPU. When
it uses sectors, P-states or customer classes, it is also shown without each.`,
		Example: `  tenure eco simulate --fleet fleet.csv --vms vms.csv.gz --migrate --plot power.svg
  tenure eco simulate --fleet fleet.csv --vms vms.csv --scale 0.5 --customers customers.csv`,
		Args: cobra.NoArgs,
		RunE: s.run,
	}
	s.files.define(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.vms, "vms", "", "CSV `FILE` of VMs: cpu, mem, arrival, lifetime; or a Huawei or Alibaba trace")
	flags.StringVar(&s.customers, "customers", "", "CSV `FILE` of customer classes: customer, price, depreciation, utility")
	flags.StringVar(&s.plot, "plot", "", "draw power over time in this .svg or .png `FILE`")
	flags.StringSliceVar(&s.only, "policies", nil, "run only the policies with these `NAMES`")
	flags.Float64Var(&s.scale, "scale", 1, "keep this share of each class's hosts")
	flags.IntVar(&s.sectors, "sectors", 0, "deal the hosts to this many sectors, in place of the fleet's own")
	flags.Uint64Var(&s.seed, "seed", 0, "seed of the baselines' host order")
	flags.BoolVar(&s.migrate, "migrate", false, "let eco consolidate by migration")
	flags.Float64Var(&s.costs.MigrationsPerDay, "migrations-per-day", 200, "budget of --migrate")
	flags.Float64Var(&s.costs.MigrationWhPerGiB, "migration-wh-per-gib", 0, "energy of a migration, per GiB of the VM's memory")
	cli.DurationFlag(cmd, &s.costs.BootTime, "boot-time", 0, "how long VMs wait for a host to start")
	flags.Float64Var(&s.costs.BootWh, "boot-wh", 0, "energy of starting a host and stopping it")
	flags.Float64Var(&s.costs.OffWatts, "off-watts", 0, "draw of a host that is off")
	cli.DurationFlag(cmd, &s.idleTimeout, "idle-timeout", 0, "how long eco leaves an empty host on")
	flags.Float64Var(&s.price, "cpu-hour-price", 0.04, "income per vCPU-hour, without --customers")
	flags.Float64Var(&s.costs.KWhPrice, "kwh-price", 0.15, "cost of electricity")
	flags.Float64Var(&s.costs.HostHourPrice, "host-hour-price", 0.25, "cost of a running host's wear and upkeep")
	cobra.CheckErr(cmd.MarkFlagRequired("vms"))
	return cmd
}

func (s *simulation) run(cmd *cobra.Command, _ []string) error {
	if err := cli.CheckNumbers(cmd, "migration-wh-per-gib", "boot-wh", "off-watts", "cpu-hour-price", "kwh-price", "host-hour-price"); err != nil {
		return err
	}
	if err := chart.CheckPath(s.plot); err != nil {
		return cli.BadInput(err)
	}
	if !s.migrate && !cmd.Flags().Changed("migrations-per-day") {
		s.costs.MigrationsPerDay = 0
		cli.WarnUnused(cmd, "without --migrate", "migration-wh-per-gib")
	}
	if s.customers != "" {
		cli.WarnUnused(cmd, "with --customers", "cpu-hour-price")
	}
	hosts, err := s.readHosts()
	if err != nil {
		return err
	}
	requests, err := s.readRequests()
	if err != nil {
		return cli.BadInput(err)
	}
	policies, err := s.policies(hosts)
	if err != nil {
		return cli.BadInput(err)
	}
	report, err := s.compare(cmd.Context(), policies, hosts, requests)
	if errors.Is(err, eco.ErrInvalid) {
		return cli.BadInput(err)
	} else if err != nil {
		return err
	}
	if err := cli.Report(cmd, report, report.print); err != nil || s.plot == "" {
		return err
	}
	return report.draw(s.plot)
}

func (s *simulation) readHosts() ([]eco.Host, error) {
	if !(s.scale > 0 && s.scale <= 1) || s.sectors < 0 {
		return nil, cli.BadInput(errors.New("--scale must be above 0 and at most 1, and --sectors not negative"))
	}
	all, err := s.files.read()
	var hosts []eco.Host
	seen := map[*eco.Class]float64{}
	for _, h := range all {
		// Keeping hosts evenly through each class thins every sector alike.
		n := seen[h.Class]
		seen[h.Class]++
		if math.Ceil((n+1)*s.scale) == math.Ceil(n*s.scale) {
			continue
		}
		if s.sectors > 0 {
			h.Sector = strconv.Itoa(len(hosts) % s.sectors)
		}
		hosts = append(hosts, h)
	}
	return hosts, err
}

func (s *simulation) readRequests() ([]replay.Request, error) {
	if s.customers != "" {
		customers, err := inventory.ReadCustomersFile(s.customers)
		if err != nil {
			return nil, err
		}
		return replay.ReadFile(s.vms, replay.ReadOptions{Customers: customers, Logger: s.files.warnings})
	}
	everyone, err := eco.NewCustomer("", s.price)
	if err != nil {
		return nil, fmt.Errorf("--cpu-hour-price: %w", err)
	}
	requests, err := replay.ReadFile(s.vms, replay.ReadOptions{Logger: s.files.warnings})
	for i := range requests {
		requests[i].VM.Customer = everyone
	}
	return requests, err
}

type policy struct {
	name string
	make func() (eco.Placer, error)
}

func (s *simulation) policies(hosts []eco.Host) ([]policy, error) {
	sectored := slices.ContainsFunc(hosts, func(h eco.Host) bool { return h.Sector != "" })
	variant := func(name string, useSectors bool, opts eco.Options) policy {
		opts.IdleTimeout, opts.MigrationWhPerGiB = s.idleTimeout, s.costs.MigrationWhPerGiB
		return policy{name, func() (eco.Placer, error) {
			if useSectors {
				return eco.NewSectors(hosts, opts)
			}
			return eco.NewPool(hosts, opts)
		}}
	}
	policies := []policy{variant("eco", sectored, eco.Options{})}
	if sectored {
		policies = append(policies, variant("eco-flat", false, eco.Options{}))
	}
	if slices.ContainsFunc(classesOf(hosts), func(c *eco.Class) bool { return len(c.States()) > 1 }) {
		policies = append(policies, variant("eco-top-frequency", sectored, eco.Options{TopFrequency: true}))
	}
	if s.customers != "" {
		policies = append(policies, variant("eco-reject", sectored, eco.Options{NeverReduce: true}))
	}
	for _, baseline := range []replay.Baseline{replay.PABFD, replay.EfficientFirst, replay.FirstFit, replay.MostAllocated, replay.Spread} {
		policies = append(policies, policy{string(baseline), func() (eco.Placer, error) {
			return replay.NewBaseline(baseline, hosts, replay.BaselineOptions{Seed: s.seed})
		}})
	}
	for _, name := range s.only {
		if !slices.Contains(names(policies), name) {
			return nil, fmt.Errorf("--policies: %q is not one of %v", name, names(policies))
		}
	}
	return slices.DeleteFunc(policies, func(p policy) bool { return len(s.only) > 0 && !slices.Contains(s.only, p.name) }), nil
}

func names(policies []policy) (names []string) {
	for _, p := range policies {
		names = append(names, p.name)
	}
	return names
}

func (s *simulation) compare(ctx context.Context, policies []policy, hosts []eco.Host, requests []replay.Request) (*simulationReport, error) {
	bound, err := replay.LowerBound(hosts, requests)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.vms, err)
	}
	results := make([]replay.Result, len(policies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range policies {
		group.Go(func() error {
			placer, err := p.make()
			if err == nil {
				results[i], err = replay.Run(ctx, placer, hosts, requests, s.costs)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report := &simulationReport{
		Hosts: len(hosts), VMs: len(requests), Hours: (requests[len(requests)-1].Arrival - requests[0].Arrival).Hours(),
		LowerBoundKWh: bound.KWh, Policies: map[string]replay.Result{}, order: names(policies), boundKW: bound.PowerKW,
	}
	for i, p := range policies {
		report.Policies[p.name] = results[i]
	}
	return report, nil
}
