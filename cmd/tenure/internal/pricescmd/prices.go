// Package pricescmd has the command that shows and saves a provider's prices.
package pricescmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/local" // the default provider
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

type query struct {
	provider, bucket, memory, gpuMemory, save string
	need                                      drivers.Resources
	limit                                     int
	since                                     time.Duration
}

type row struct {
	Market        spot.Market       `json:"market"`
	Resources     drivers.Resources `json:"resources"`
	SpotPrice     float64           `json:"spot_price"`
	OnDemandPrice float64           `json:"on_demand_price"`
	// OtherPrice is per hour, and TransferPrice per GiB.
	OtherPrice    float64 `json:"other_price,omitempty"`
	TransferPrice float64 `json:"transfer_price,omitempty"`
	// Interrupted is the share of instances revoked within InterruptedPerHours.
	Interrupted         float64 `json:"interrupted,omitempty"`
	InterruptedPerHours float64 `json:"interrupted_per_hours,omitempty"`
}

type report struct {
	Offers []row `json:"offers"`
	// Matching counts the offers before the limit.
	Matching     int `json:"matching"`
	SavedRecords int `json:"saved_records,omitempty"`
}

// Commands returns prices.
func Commands() []*cobra.Command {
	var q query
	cmd := &cobra.Command{
		Use:   "prices",
		Short: "Show a provider's cheapest markets, and save their history",
		Long: `Prices lists the markets whose instances are large enough, cheapest first, with
hourly prices and the interruption rate that the cloud publishes. With --save it
also writes those markets' history to a file that forecast and backtest read.`,
		Example: `  tenure prices --provider aws://us-east-1 --cpus 4 --memory 16GiB
  tenure prices --provider gcp://my-project/us-central1 --gpus 1 --save prices.json
  tenure prices --provider 'aws://us-*' --bucket 's3://my-bucket?region=us-east-1'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if q.save == "" {
				cli.WarnUnused(cmd, "without --save", "since")
			}
			result, err := q.run(cmd.Context(), cli.Logger(cmd))
			if errors.Is(err, drivers.ErrInvalid) {
				return cli.BadInput(err)
			} else if err != nil {
				return err
			}
			return cli.Report(cmd, result, func(w io.Writer) { result.print(w, q.save) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&q.provider, "provider", "local://", "the provider's URL")
	flags.StringVar(&q.bucket, "bucket", "", "the URL of a bucket, to price the transfer from its region")
	flags.Float64Var(&q.need.CPUs, "cpus", 0, "the least number of CPUs")
	flags.StringVar(&q.memory, "memory", "", "the least memory, such as 16GiB")
	flags.IntVar(&q.need.GPUs, "gpus", 0, "the least number of GPUs")
	flags.StringVar(&q.need.GPUModel, "gpu-model", "", "the GPUs' model, such as T4 or A100")
	flags.StringVar(&q.gpuMemory, "gpu-memory", "", "the least memory of each GPU, such as 24GiB")
	flags.StringVar(&q.need.Arch, "arch", "", "amd64 or arm64 (default: the provider's)")
	flags.IntVar(&q.limit, "limit", 20, "how many markets to show and save; 0 is all")
	flags.StringVar(&q.save, "save", "", "write the markets' history to this `file`")
	cli.DurationFlag(cmd, &q.since, "since", 90*24*time.Hour, "how far back the saved history goes")
	return []*cobra.Command{cmd}
}

func (q *query) validate() (err error) {
	if !(q.need.CPUs >= 0) || q.need.GPUs < 0 || q.limit < 0 {
		return errors.New("--cpus, --gpus and --limit must not be negative")
	}
	if !slices.Contains([]string{"", "amd64", "arm64"}, q.need.Arch) {
		return fmt.Errorf("--arch is amd64 or arm64, not %q", q.need.Arch)
	}
	if q.need.Memory, err = units.ParseBytes(cmp.Or(q.memory, "0")); err != nil {
		return fmt.Errorf("--memory: %w", err)
	}
	if q.need.GPUMemory, err = units.ParseBytes(cmp.Or(q.gpuMemory, "0")); err != nil {
		return fmt.Errorf("--gpu-memory: %w", err)
	}
	if q.need.GPUModel != "" || q.need.GPUMemory > 0 {
		q.need.GPUs = max(q.need.GPUs, 1)
	}
	return nil
}

func (q *query) run(ctx context.Context, logger *slog.Logger) (report, error) {
	if err := q.validate(); err != nil {
		return report{}, cli.BadInput(err)
	}
	provider, err := drivers.Open(ctx, q.provider, drivers.OpenOptions{Bucket: q.bucket, Logger: logger})
	if err != nil {
		return report{}, err
	}
	if closer, ok := drivers.As[io.Closer](provider); ok {
		defer closer.Close()
	}
	offers, err := provider.Offers(ctx, q.need)
	if err != nil {
		return report{}, err
	}
	slices.SortStableFunc(offers, func(a, b drivers.Offer) int {
		return cmp.Compare(cmp.Or(a.SpotPrice, a.OnDemandPrice), cmp.Or(b.SpotPrice, b.OnDemandPrice))
	})
	result := report{Offers: []row{}, Matching: len(offers)}
	if q.limit > 0 {
		offers = offers[:min(q.limit, len(offers))]
	}
	var markets []spot.Market
	for _, offer := range offers {
		if offer.SpotPrice > 0 {
			markets = append(markets, offer.Market)
		}
	}
	var rates map[spot.Market]spot.InterruptionRate
	if rater, ok := drivers.As[drivers.InterruptionRater](provider); ok {
		if rates, err = rater.InterruptionRates(ctx, markets); err != nil {
			logger.Warn("no interruption rates", "error", err)
		}
	}
	for _, o := range offers {
		rate := rates[o.Market]
		result.Offers = append(result.Offers, row{o.Market, o.Resources, o.SpotPrice, o.OnDemandPrice, o.OtherPrice, o.TransferPrice, rate.Fraction, rate.Per.Hours()})
	}
	if q.save == "" {
		return result, nil
	}
	result.SavedRecords, err = q.saveHistory(ctx, provider, markets)
	return result, err
}

// saveHistory leaves an existing file alone unless every request has succeeded.
func (q *query) saveHistory(ctx context.Context, provider drivers.Provider, markets []spot.Market) (records int, err error) {
	historian, ok := drivers.As[drivers.Historian](provider)
	if !ok {
		return 0, cli.BadInput(fmt.Errorf("%s keeps no history to save", provider.Name()))
	}
	now := time.Now()
	if simulator, ok := drivers.As[drivers.Simulator](provider); ok {
		now = simulator.Now()
	}
	histories := make([]spot.History, len(markets))
	for i, market := range markets {
		if histories[i], err = historian.History(ctx, market, now.Add(-q.since)); err != nil {
			return 0, fmt.Errorf("the history of %v: %w", market, err)
		}
		records += len(histories[i].Prices) + len(histories[i].Availability) + len(histories[i].Lifetimes)
	}
	if records == 0 {
		return 0, fmt.Errorf("%s has no history of the %d matching spot markets", provider.Name(), len(markets))
	}
	var text bytes.Buffer
	if err := trace.Write(&text, histories); err != nil {
		return 0, err
	}
	return records, os.WriteFile(q.save, text.Bytes(), 0o644)
}

// describeGPUs gives "0", or such as "2 T4 (16 GiB)".
func describeGPUs(size drivers.Resources) string {
	text := strings.TrimSpace(fmt.Sprint(size.GPUs, " ", size.GPUModel))
	if size.GPUMemory > 0 {
		text += " (" + humanize.IBytes(uint64(size.GPUMemory)) + ")"
	}
	return text
}

func (r report) print(w io.Writer, savedTo string) {
	orDash := func(known bool, text string) string {
		if known {
			return text
		}
		return "-"
	}
	price := func(p float64) string { return orDash(p > 0, fmt.Sprintf("%.4f", p)) }
	hasOther := slices.ContainsFunc(r.Offers, func(o row) bool { return o.OtherPrice+o.TransferPrice > 0 })
	ifOther := func(text string) string {
		if hasOther {
			return text
		}
		return ""
	}
	fmt.Fprintln(w, "MARKET\tCPUS\tMEMORY\tGPUS\tSPOT\tON DEMAND\tSAVING\tINTERRUPTED"+ifOther("\tOTHER\tPER GIB MOVED"))
	for _, o := range r.Offers {
		fmt.Fprintf(w, "%v\t%g\t%s\t%s\t%s\t%s\t%s\t%s%s\n", o.Market, o.Resources.CPUs, humanize.IBytes(uint64(o.Resources.Memory)), describeGPUs(o.Resources),
			price(o.SpotPrice), price(o.OnDemandPrice),
			orDash(o.SpotPrice > 0 && o.OnDemandPrice > 0, fmt.Sprintf("%.0f%%", 100*(1-o.SpotPrice/o.OnDemandPrice))),
			orDash(o.InterruptedPerHours > 0, fmt.Sprintf("%.3g%% in %gh", 100*o.Interrupted, o.InterruptedPerHours)),
			ifOther("\t"+price(o.OtherPrice)+"\t"+price(o.TransferPrice)))
	}
	fmt.Fprintf(w, "\n%d of %d matching markets; prices are per hour\n", len(r.Offers), r.Matching)
	if savedTo != "" {
		fmt.Fprintf(w, "%d records saved to %s\n", r.SavedRecords, savedTo)
	}
}
