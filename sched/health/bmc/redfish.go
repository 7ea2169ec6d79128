package bmc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/health"
)

const (
	maxRequests   = 2000
	maxReplyBytes = 16 << 20
)

// Redfish is a [Poller] for a Redfish service. It reads the sensors of every
// chassis, the health of every system, and the systems' and managers' event logs.
type Redfish struct {
	// URL is the controller's address, such as https://10.0.0.7.
	URL            string
	User, Password string
	// Client is where to trust the controller's certificate. The default is [http.DefaultClient].
	Client *http.Client
}

type link struct {
	Path string `json:"@odata.id"`
}

// A resource is the links that lead on from a reply.
type resource struct {
	Chassis, Systems, Managers, Thermal, Power, Sensors, LogServices, Entries link

	Members      []map[string]json.RawMessage
	MembersNext  string `json:"Members@odata.nextLink"`
	Next         string `json:"@odata.nextLink"`
	LogEntryType string
}

// A walk is one poll's way through the service.
type walk struct {
	Redfish
	base     *url.URL
	seen     map[string]bool
	snapshot health.Snapshot
}

// Poll implements [Poller]. It makes at most 2,000 requests, all to the host of URL.
func (p Redfish) Poll(ctx context.Context) (health.Snapshot, error) {
	base, err := url.Parse(p.URL)
	if err != nil || base.Host == "" || base.User != nil {
		return health.Snapshot{}, errors.New("the Redfish URL must be like https://host, with the user and password given apart")
	}
	client := *cmp.Or(p.Client, http.DefaultClient)
	w := &walk{Redfish: p, base: base, seen: map[string]bool{}}
	w.Client = &client
	client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if len(via) > 5 {
			return errors.New("too many redirects")
		}
		return w.checkHost(req.URL)
	}
	root, err := w.get(ctx, "/redfish/v1/", false)
	if err != nil {
		return health.Snapshot{}, err
	}
	if root.Chassis.Path == "" && root.Systems.Path == "" {
		return health.Snapshot{}, fmt.Errorf("%s is no Redfish service with chassis or systems", base.Host)
	}
	logs := func(owner resource) error { return w.logs(ctx, owner) }
	if err := w.members(ctx, root.Chassis, true, func(chassis resource) error { return w.sensors(ctx, chassis) }); err != nil {
		return health.Snapshot{}, err
	}
	if err := w.members(ctx, root.Systems, true, logs); err != nil {
		return health.Snapshot{}, err
	}
	if err := w.members(ctx, root.Managers, false, logs); err != nil {
		return health.Snapshot{}, err
	}
	w.snapshot.Time = time.Now()
	return w.snapshot, nil
}

// sensors prefers Thermal and Power, which take two requests where Sensors takes one each.
func (w *walk) sensors(ctx context.Context, chassis resource) error {
	before := len(w.snapshot.Sensors)
	if _, err := w.get(ctx, chassis.Thermal.Path, true); err != nil {
		return err
	}
	if len(w.snapshot.Sensors) == before {
		if err := w.members(ctx, chassis.Sensors, true, nil); err != nil {
			return err
		}
	}
	_, err := w.get(ctx, chassis.Power.Path, true)
	return err
}

// logs reads the logs of hardware events, and leaves out those of logins, jobs and boots.
func (w *walk) logs(ctx context.Context, owner resource) error {
	return w.members(ctx, owner.LogServices, false, func(service resource) error {
		name := strings.ToLower(path.Base(path.Dir(strings.TrimSuffix(service.Entries.Path, "/"))))
		if service.LogEntryType != "SEL" && name != "sel" && name != "iml" && name != "eventlog" {
			return nil
		}
		return w.members(ctx, service.Entries, true, nil)
	})
}

// members fetches those members of a collection that its pages give only as links, and visits them.
func (w *walk) members(ctx context.Context, collection link, keep bool, visit func(resource) error) error {
	for next := collection.Path; next != ""; {
		page, err := w.get(ctx, next, keep && visit == nil)
		if err != nil {
			return err
		}
		for _, member := range page.Members {
			var at string
			if json.Unmarshal(member["@odata.id"], &at) != nil || len(member) > 1 && visit == nil {
				continue
			}
			found, err := w.get(ctx, at, keep)
			if err == nil && visit != nil {
				err = visit(found)
			}
			if err != nil {
				return err
			}
		}
		next = cmp.Or(page.MembersNext, page.Next)
	}
	return nil
}

// checkHost keeps the password from going anywhere but to the controller.
func (w *walk) checkHost(target *url.URL) error {
	if target.Scheme != w.base.Scheme || target.Host != w.base.Host {
		return fmt.Errorf("refusing a link to %s://%s", target.Scheme, target.Host)
	}
	return nil
}

// get fetches a resource, and if keep is set adds its sensors and events to the snapshot.
// What is absent or has been fetched before comes back empty.
func (w *walk) get(ctx context.Context, at string, keep bool) (resource, error) {
	var found resource
	if at == "" || w.seen[at] {
		return found, nil
	}
	if w.seen[at] = true; len(w.seen) > maxRequests {
		return found, fmt.Errorf("%w: a poll needs more than %d requests", input.ErrTooLarge, maxRequests)
	}
	body, err := w.fetch(ctx, at)
	if err == nil && body != nil {
		err = json.Unmarshal(body, &found)
	}
	if err != nil {
		return found, fmt.Errorf("%.200s: %w", at, err)
	}
	if keep && body != nil {
		part, err := snapshotOf(at, body)
		w.snapshot.Sensors = append(w.snapshot.Sensors, part.Sensors...)
		w.snapshot.Events = append(w.snapshot.Events, part.Events...)
		return found, err
	}
	return found, nil
}

func (w *walk) fetch(ctx context.Context, at string) ([]byte, error) {
	target, err := w.base.Parse(at)
	if err != nil {
		return nil, err
	}
	if err := w.checkHost(target); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	if w.User != "" {
		req.SetBasicAuth(w.User, w.Password)
	}
	reply, err := w.Client.Do(req)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		return input.ReadAll(reply.Body, maxReplyBytes)
	case http.StatusNotFound: // controllers link to parts that are not fitted
		return nil, nil
	}
	return nil, errors.New(reply.Status)
}
