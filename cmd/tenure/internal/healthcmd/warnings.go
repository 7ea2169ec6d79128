package healthcmd

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/bmcurl"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/health"
	"github.com/tenure/tenure/sched/health/bmc"
)

// warnOfUnused warns of the flags that none of the sources has a use for.
func (f *flags) warnOfUnused(cmd *cobra.Command, e *evidence, controllers []bmcurl.Controller) {
	isRedfish := func(c bmcurl.Controller) bool {
		_, ok := c.Poller.(bmc.Redfish)
		return ok
	}
	if !slices.ContainsFunc(controllers, isRedfish) {
		cli.WarnUnused(cmd, "without an https:// source", "ca")
	}
	if len(controllers) == 0 {
		cli.WarnUnused(cmd, "on files", "polls")
	}
	hasSeveralFiles := func(n *health.Node) bool { return len(n.Snapshots) > 1 }
	if (len(controllers) == 0 || f.polls == 1) && !slices.ContainsFunc(slices.Collect(maps.Values(e.nodes)), hasSeveralFiles) {
		cli.WarnUnused(cmd, "without --polls, or several files of one NODE=", "every")
	}
	if !e.needsSize {
		cli.WarnUnused(cmd, "without a log of outages that lacks its fleet's size", "nodes")
	}
	if f.check {
		cli.WarnUnused(cmd, "with --check, which predicts each next day", "horizon", "at", "top")
	} else if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		cli.WarnUnused(cmd, "with --json, which has every node", "top")
	}
}

// namesItsNodes reports whether a log leaves no row to a name from the command line.
func namesItsNodes(records health.Records) bool {
	isNameless := func(f health.Fleet) bool {
		return f.Name == "" && slices.ContainsFunc(f.Outages, func(o health.Outage) bool { return o.Node == "" })
	}
	return records.Snapshot == nil && records.States[""] == nil && !slices.ContainsFunc(records.Fleets, isNameless)
}

// warnOfBits warns of sensors whose state some listing gives as bits, and none in words.
func warnOfBits(cmd *cobra.Command, e *evidence) {
	for _, name := range slices.Sorted(maps.Keys(e.nodes)) {
		asBits, inWords := map[string]bool{}, map[string]bool{}
		for _, snapshot := range e.nodes[name].Snapshots {
			for _, sensor := range snapshot.Sensors {
				if !strings.HasPrefix(sensor.State, "0x") {
					inWords[sensor.Name] = true
				} else if hasStates(sensor.State) {
					asBits[sensor.Name] = true
				}
			}
		}
		maps.DeleteFunc(asBits, func(sensor string, _ bool) bool { return inWords[sensor] })
		if len(asBits) > 0 {
			cli.Warnf(cmd, "%s: %d sensors, such as %s, give their state as bits and are not judged; add the output of ipmitool sdr elist",
				name, len(asBits), slices.Min(slices.Collect(maps.Keys(asBits))))
		}
	}
}

// hasStates reports whether a bit is set. In the four digits of ipmitool sensor, 0x0080 is reserved and always may be.
func hasStates(hex string) bool {
	bits, _ := strconv.ParseUint(hex, 0, 16)
	if len(hex) == len("0x0080") {
		bits &^= 0x0080
	}
	return bits != 0
}
