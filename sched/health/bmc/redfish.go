package bmc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/health"
)

const (
	maxRequests   = 2000
	maxReplyBytes = 16 << 20
)

// Redfish is a [Poller] for a Redfish service. It reads every chassis and system with their
// sensors, fans, supplies, processors, memory and drives, and all logs of hardware events.
type Redfish struct {
	// URL is the controller's address, such as https://10.0.0.7.
	URL            string
	User, Password string
	// Client is where to trust the controller's certificate. The default is [http.DefaultClient].
	Client *http.Client
	// Logger is warned of what a poll could not read or judge. Nil discards.
	Logger *slog.Logger
}

// A walk is one poll's way through the service.
type walk struct {
	Redfish
	base      *url.URL
	seen      map[string]bool
	snapshot  health.Snapshot
	otherLogs []string // that were not read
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
	if err := w.service(ctx); err != nil {
		return health.Snapshot{}, err
	}
	if len(w.otherLogs) > 0 {
		input.Warn(w.Logger, fmt.Sprintf("these logs are not of hardware events, and are not read: %.200s", strings.Join(w.otherLogs, ", ")))
	}
	w.snapshot.Time = time.Now()
	return w.snapshot, nil
}

// checkHost keeps the password from going anywhere but to the controller.
func (w *walk) checkHost(target *url.URL) error {
	if target.Scheme != w.base.Scheme || target.Host != w.base.Host {
		return fmt.Errorf("refusing a link to %s://%s", target.Scheme, target.Host)
	}
	return nil
}

// A statusError is a reply other than OK or Not Found.
type statusError struct {
	code int
	text string
}

func (e statusError) Error() string { return e.text }

// get fetches a resource. What is absent or has been fetched before comes back nil.
func (w *walk) get(ctx context.Context, at string) (resource, error) {
	at, _, _ = strings.Cut(at, "#")
	if at == "" || w.seen[at] {
		return nil, nil
	}
	w.seen[at] = true
	if len(w.seen) > maxRequests {
		return nil, fmt.Errorf("%w: a poll needs more than %d requests", input.ErrTooLarge, maxRequests)
	}
	var found resource
	body, err := w.fetch(ctx, at)
	if err == nil && body != nil {
		err = json.Unmarshal(body, &found)
	}
	if err != nil {
		return nil, fmt.Errorf("%.200s: %w", at, err)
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
		input.Warn(w.Logger, fmt.Sprintf("%.200s is not judged: %s", at, reply.Status))
		return nil, nil
	}
	return nil, statusError{reply.StatusCode, reply.Status}
}
