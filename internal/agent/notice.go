package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/retry"
)

const (
	linkLocalMetadata = "http://169.254.169.254"
	googleMetadata    = "http://metadata.google.internal"

	noticePoll      = time.Second
	metadataTimeout = 5 * time.Second
	// azureFirstTimeout allows for the first request switching Scheduled Events on.
	azureFirstTimeout = 150 * time.Second
	maxMetadata       = 1 << 20
)

// WatchNotice returns a channel that is closed when the metadata service of
// cloud ("aws", "gcp", "azure" or "none") announces a revocation. An empty
// baseURL is that cloud's usual address.
func WatchNotice(ctx context.Context, cloud, baseURL string, logger *slog.Logger) (<-chan struct{}, error) {
	// A proxy cannot reach the service, and should not see its tokens.
	m := &metadata{client: &http.Client{Transport: &http.Transport{}}}
	usual := linkLocalMetadata
	var announced func(context.Context) (bool, error)
	switch cloud {
	case "none":
		return nil, nil
	case "aws":
		announced = m.ec2Interruption
	case "gcp":
		announced, usual = m.gcePreemption, googleMetadata
	case "azure":
		announced = m.azureEviction
	default:
		return nil, fmt.Errorf("unknown notice %q: use aws, gcp, azure or none", cloud)
	}
	m.baseURL = strings.TrimSuffix(cmp.Or(baseURL, usual), "/")
	notice := make(chan struct{})
	go func() {
		defer m.client.CloseIdleConnections()
		for failing := false; ctx.Err() == nil; _ = retry.Sleep(ctx, noticePoll) {
			coming, err := announced(ctx)
			if coming {
				close(notice)
				return
			}
			if err != nil && !failing && ctx.Err() == nil {
				logger.Warn("watching for a revocation notice", "error", err)
			}
			failing = err != nil
		}
	}()
	return notice, nil
}

type metadata struct {
	client  *http.Client
	baseURL string

	ec2Token     string
	azureStarted bool
}

// call returns the status, and the body if that is 200. Any other status but 404 is an error.
func (m *metadata) call(ctx context.Context, timeout time.Duration, method, path, header, value string) (int, string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, m.baseURL+path, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set(header, value)
	response, err := m.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMetadata))
	switch response.StatusCode {
	case http.StatusOK:
		return http.StatusOK, strings.TrimSpace(string(body)), err
	case http.StatusNotFound:
		return http.StatusNotFound, "", nil
	}
	return response.StatusCode, "", fmt.Errorf("%s: %s", path, response.Status)
}

func (m *metadata) ec2Interruption(ctx context.Context) (_ bool, err error) {
	if m.ec2Token == "" {
		_, m.ec2Token, err = m.call(ctx, metadataTimeout, http.MethodPut, "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", "21600")
		if err != nil {
			return false, err
		}
	}
	status, body, err := m.call(ctx, metadataTimeout, http.MethodGet, "/latest/meta-data/spot/instance-action", "X-aws-ec2-metadata-token", m.ec2Token)
	if status == http.StatusUnauthorized {
		m.ec2Token = ""
	}
	if status != http.StatusOK || err != nil {
		return false, err
	}
	var notice struct{ Action string }
	err = json.Unmarshal([]byte(body), &notice)
	return notice.Action != "", err
}

func (m *metadata) gcePreemption(ctx context.Context) (bool, error) {
	_, body, err := m.call(ctx, metadataTimeout, http.MethodGet, "/computeMetadata/v1/instance/preempted", "Metadata-Flavor", "Google")
	return body == "TRUE", err
}

func (m *metadata) azureEviction(ctx context.Context) (bool, error) {
	timeout := metadataTimeout
	if !m.azureStarted {
		timeout = azureFirstTimeout
	}
	status, body, err := m.call(ctx, timeout, http.MethodGet, "/metadata/scheduledevents?api-version=2020-07-01", "Metadata", "true")
	if status != http.StatusOK || err != nil {
		return false, err
	}
	m.azureStarted = true
	var document struct {
		Events []struct {
			EventType string
			Resources []string
		}
	}
	err = json.Unmarshal([]byte(body), &document)
	for _, event := range document.Events {
		if event.EventType != "Preempt" {
			continue
		}
		// The event may be a neighbour's. In doubt, a needless checkpoint is the smaller harm.
		_, name, _ := m.call(ctx, metadataTimeout, http.MethodGet, "/metadata/instance/compute/name?api-version=2021-02-01&format=text", "Metadata", "true")
		if name == "" || slices.ContainsFunc(event.Resources, func(vm string) bool { return strings.EqualFold(vm, name) }) {
			return true, nil
		}
	}
	return false, err
}
