package bmc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/health"
)

// partLinks are the properties that lead from a chassis, a system or one of their parts to further parts.
var partLinks = []string{
	"ThermalSubsystem", "Fans", "Pumps", "LeakDetection", "LeakDetectors", "PowerSubsystem", "PowerSupplies", "Batteries",
	"Processors", "Memory", "Storage", "SimpleStorage", "Controllers", "Drives", "Volumes", "NetworkAdapters", "PCIeDevices",
}

// otherLogs matches the logs that are not of hardware events, by their ID. Dell's Lclog repeats the SEL among its logins and jobs.
var otherLogs = regexp.MustCompile(`(?i)audit|secur|journal|post.?code|bios|dump|host.?logger|maint|diag|operat|^(lclog|sl|iel|mel)$`)

// A resource is a reply's properties.
type resource map[string]json.RawMessage

func (r resource) text(property string) (text string) {
	_ = json.Unmarshal(r[property], &text) // what is absent or no string is empty
	return text
}

// links returns where a property points, be it one link or an array of them.
func (r resource) links(property string) (paths []string) {
	var targets []resource
	if json.Unmarshal(r[property], &targets) != nil {
		targets = make([]resource, 1)
		_ = json.Unmarshal(r[property], &targets[0]) // what is no object points nowhere
	}
	for _, target := range targets {
		if at := target.text("@odata.id"); at != "" {
			paths = append(paths, at)
		}
	}
	return paths
}

func (r resource) has(properties ...string) bool {
	return slices.ContainsFunc(properties, func(property string) bool { return r[property] != nil })
}

func (w *walk) service(ctx context.Context) error {
	root, err := w.get(ctx, "/redfish/v1/")
	if err != nil {
		return err
	}
	if len(root.links("Chassis"))+len(root.links("Systems")) == 0 {
		return fmt.Errorf("%s is no Redfish service with chassis or systems", w.base.Host)
	}
	for _, kind := range []string{"Chassis", "Systems"} {
		if err := w.follow(ctx, root, kind, func(machine resource) error { return w.machine(ctx, machine) }); err != nil {
			return err
		}
	}
	return w.follow(ctx, root, "Managers", func(manager resource) error {
		var status struct{ Health string }
		if json.Unmarshal(manager["Status"], &status) == nil && status.Health != "" && !strings.EqualFold(status.Health, "OK") {
			input.Warn(w.Logger, fmt.Sprintf("the controller's own health is %.20s, which is not counted against the machine", status.Health))
		}
		return w.logs(ctx, manager)
	})
}

// machine reads a chassis or a system.
func (w *walk) machine(ctx context.Context, machine resource) error {
	if err := w.keep(machine); err != nil {
		return err
	}
	before := len(w.snapshot.Sensors)
	if err := w.follow(ctx, machine, "Thermal", w.keep); err != nil {
		return err
	}
	hasThermal := len(w.snapshot.Sensors) > before
	if err := w.follow(ctx, machine, "Power", w.keep); err != nil {
		return err
	}
	known := len(w.snapshot.Sensors)
	err := w.follow(ctx, machine, "Sensors", w.keep)
	if hasThermal {
		w.dropRepeats(before, known)
		err = w.tolerate(err)
	}
	if err != nil {
		return err
	}
	if err := w.parts(ctx, machine); err != nil {
		return err
	}
	return w.logs(ctx, machine)
}

// dropRepeats removes, of the sensors from known on, those that add nothing to the
// ones from first on. Sensors mostly repeats the older Thermal and Power.
func (w *walk) dropRepeats(first, known int) {
	levels := map[string]health.Level{}
	for _, s := range w.snapshot.Sensors[first:known] {
		levels[s.Name] = max(levels[s.Name], s.Level, health.OK)
	}
	added := slices.DeleteFunc(w.snapshot.Sensors[known:], func(s health.Sensor) bool {
		hasThresholds := s.Lower != health.Thresholds{} || s.Upper != health.Thresholds{}
		return s.Level <= levels[s.Name] && (levels[s.Name] != health.Unknown || !hasThresholds)
	})
	w.snapshot.Sensors = w.snapshot.Sensors[:known+len(added)]
}

func (w *walk) parts(ctx context.Context, owner resource) error {
	for _, property := range partLinks {
		err := w.follow(ctx, owner, property, func(part resource) error {
			if err := w.keep(part); err != nil {
				return err
			}
			return w.parts(ctx, part)
		})
		if err := w.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// tolerate turns a refusal into a warning. Controllers deny some parts to
// an account that may only read, or while the machine is off.
func (w *walk) tolerate(err error) error {
	if refusal, ok := errors.AsType[statusError](err); !ok || refusal.code == http.StatusUnauthorized {
		return err
	}
	input.Warn(w.Logger, fmt.Sprintf("not judged: %v", err))
	return nil
}

func (w *walk) logs(ctx context.Context, owner resource) error {
	return w.follow(ctx, owner, "LogServices", func(service resource) error {
		entries := service.links("Entries")
		if len(entries) == 0 {
			return nil
		}
		id := cmp.Or(service.text("Id"), path.Base(path.Dir(strings.TrimSuffix(entries[0], "/"))))
		if service.text("LogEntryType") == "SEL" || strings.EqualFold(id, "sel") {
			return w.follow(ctx, service, "Entries", w.keep)
		}
		if otherLogs.MatchString(id) {
			w.otherLogs = append(w.otherLogs, id)
			return nil
		}
		return w.tolerate(w.follow(ctx, service, "Entries", w.keep))
	})
}

// follow visits what a property links to: a resource, or each member of a collection.
func (w *walk) follow(ctx context.Context, from resource, property string, visit func(resource) error) error {
	for _, at := range from.links(property) {
		page, err := w.get(ctx, at)
		if err == nil && page != nil && !page.has("Members") {
			err = visit(page)
		}
		for err == nil && page.has("Members") {
			if err := w.members(ctx, page, visit); err != nil {
				return err
			}
			page, err = w.get(ctx, cmp.Or(page.text("Members@odata.nextLink"), page.text("@odata.nextLink")))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// members fetches the members that a page does not give whole, and goes on past those that are refused.
func (w *walk) members(ctx context.Context, page resource, visit func(resource) error) error {
	var members []resource
	if err := json.Unmarshal(page["Members"], &members); err != nil {
		return fmt.Errorf("%.200s: Members is not a list of resources", page.text("@odata.id"))
	}
	var refused error
	for _, member := range members {
		var err error
		if member.has("@odata.id") && !member.has("Reading", "Message", "Severity", "EntryCode") {
			var whole resource
			whole, err = w.get(ctx, member.text("@odata.id"))
			if whole != nil || !member.has("Status") {
				member = whole
			}
		}
		if err == nil && member != nil {
			err = visit(member)
		}
		if _, isRefusal := errors.AsType[statusError](err); isRefusal {
			refused = errors.Join(refused, err)
		} else if err != nil {
			return err
		}
	}
	return refused
}

// keep adds a resource's sensors and events to the snapshot.
func (w *walk) keep(r resource) error {
	own := maps.Clone(r)
	if !own.has("@odata.id") {
		own["@odata.id"] = json.RawMessage(`""`) // it is Redfish, whatever it says
	}
	text, err := json.Marshal(own)
	if err != nil {
		return err
	}
	part, err := snapshotOf(r.text("@odata.id"), text, w.Logger)
	w.snapshot.Sensors = append(w.snapshot.Sensors, part.Sensors...)
	w.snapshot.Events = append(w.snapshot.Events, part.Events...)
	return err
}
