package bmc

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/health"
)

// IPMI is a [Poller] that runs ipmitool. The zero value polls this machine.
type IPMI struct {
	// Host is a remote controller, reached with IPMI 2.0 on Port, by default 623.
	Host string
	Port int
	// Password reaches ipmitool in its environment, where other users cannot read it.
	User, Password string
	// Command is the program and any first arguments. The default is ipmitool.
	Command []string
	// Logger is warned of what a poll could not read or judge. Nil discards.
	Logger *slog.Logger
}

const (
	recentEvents = 200
	// countedFor is how long [health.Assess] counts an event.
	countedFor = 7 * 24 * time.Hour
)

// Poll implements [Poller]. It reads the sensors and the latest 200 events, or all if those are not a week's.
func (p IPMI) Poll(ctx context.Context) (health.Snapshot, error) {
	readings, err := p.list(ctx, "sensor")
	if err != nil {
		return health.Snapshot{}, err
	}
	// Only sensor has the thresholds, and only sdr puts states into words.
	states, err := p.list(ctx, "sdr", "elist")
	if err != nil {
		return health.Snapshot{}, err
	}
	log, err := p.list(ctx, "sel", "elist", "last", strconv.Itoa(recentEvents))
	isOld := func(e health.Event) bool { return !e.Time.IsZero() && time.Since(e.Time) > countedFor }
	if len(log.Events) >= recentEvents && !slices.ContainsFunc(log.Events, isOld) {
		log, err = p.list(ctx, "sel", "elist") // a flood of harmless events must not hide a fault
	}
	if err != nil {
		return health.Snapshot{}, err
	}
	hasValue := func(s health.Sensor) bool { return s.Value != nil }
	sensors := slices.DeleteFunc(readings.Sensors, func(s health.Sensor) bool { return !hasValue(s) })
	states.Sensors = slices.DeleteFunc(states.Sensors, func(s health.Sensor) bool { return hasValue(s) && s.State == "" })
	return health.Snapshot{Time: time.Now(), Sensors: append(sensors, states.Sensors...), Events: log.Events}, nil
}

func (p IPMI) list(ctx context.Context, listing ...string) (health.Snapshot, error) {
	args := slices.Clone(p.Command)
	if len(args) == 0 {
		args = []string{"ipmitool"}
	}
	if p.Host != "" {
		args = append(args, "-I", "lanplus", "-H", p.Host, "-p", strconv.Itoa(cmp.Or(p.Port, 623)), "-U", p.User, "-L", "USER", "-E")
	}
	cmd := exec.CommandContext(ctx, args[0], append(args[1:], listing...)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TZ=UTC", "IPMITOOL_PASSWORD="+p.Password)
	cmd.WaitDelay = time.Second
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	name := "ipmitool " + strings.Join(listing, " ")
	output, err := cmd.Output()
	if err != nil {
		return health.Snapshot{}, fmt.Errorf("%s: %w %.300s", name, err, bytes.TrimSpace(complaints.Bytes()))
	}
	for line := range strings.Lines(complaints.String()) {
		if strings.Contains(line, "SEL Entry") { // ipmitool gives up on the log there, and still exits with 0
			input.Warn(p.Logger, fmt.Sprintf("%s: the log is partial: %.200s", name, strings.TrimSpace(line)))
		}
	}
	if len(bytes.TrimSpace(output)) == 0 { // an empty log is announced on standard error
		return health.Snapshot{}, nil
	}
	return snapshotOf(name, output, p.Logger)
}

func snapshotOf(source string, text []byte, logger *slog.Logger) (health.Snapshot, error) {
	records, err := health.Read(bytes.NewReader(text))
	if err != nil {
		return health.Snapshot{}, fmt.Errorf("%s: %w", source, err)
	}
	if records.Snapshot == nil {
		return health.Snapshot{}, fmt.Errorf("%s: gave neither sensors nor events", source)
	}
	for _, warning := range records.Warnings {
		input.Warn(logger, source+": "+warning)
	}
	return *records.Snapshot, nil
}
