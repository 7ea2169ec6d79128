package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	requestTimeout = time.Minute
	maxReply       = 16 << 20
)

var errNotFound = errors.New("not found")

// An engine is a client of Docker's API, which Podman serves too. Asking it is
// far cheaper than running Compose, and tells when a container last started.
type engine struct{ client *http.Client }

// findSocket returns the path of the socket that the user's own commands reach.
func findSocket(ctx context.Context) (string, error) {
	host := os.Getenv("DOCKER_HOST")
	if host != "" {
		path, local := strings.CutPrefix(host, "unix://")
		if !local {
			return "", errors.New("DOCKER_HOST is not a unix:// address, and containers run only on this machine")
		}
		return path, nil
	}
	current, _ := exec.CommandContext(ctx, "docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}").Output()
	host = cmp.Or(strings.TrimSpace(string(current)), "unix:///var/run/docker.sock")
	docker, local := strings.CutPrefix(host, "unix://")
	if !local {
		return "", errors.New("the current Docker context is not a unix:// address, and containers run only on this machine")
	}
	for _, path := range []string{docker, filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "/podman/podman.sock"), "/run/podman/podman.sock"} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New(`there is no container engine: start Docker or "podman system service", or set DOCKER_HOST`)
}

func newEngine(socket string) engine {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return engine{&http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// open returns the body of a reply that is no error.
func (e engine) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := e.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("asking the container engine: %w", errors.Unwrap(err)) // without the made-up URL
	} else if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, errNotFound
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 300))
	return nil, fmt.Errorf("the container engine answered %s: %s", response.Status, bytes.TrimSpace(reason))
}

func (e engine) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	reply, err := e.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(io.LimitReader(reply, maxReply))
}

func ask[T any](ctx context.Context, e engine, method, path string, body []byte) (value T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := e.call(ctx, method, path, body)
	if err == nil {
		err = json.Unmarshal(reply, &value)
	}
	return value, err
}

type identified struct{ ID, State string }

// An inspection is what the engine says of a container.
type inspection struct {
	ID, Name, Image string
	State           struct {
		Status, StartedAt string
		ExitCode          int
		OOMKilled         bool
	}
	Config struct {
		Labels      map[string]string
		Tty         bool
		Healthcheck struct {
			Test                                          []string
			Interval, Timeout, StartPeriod, StartInterval time.Duration
			Retries                                       int
		}
	}
	HostConfig      struct{ NetworkMode string }
	NetworkSettings struct {
		Ports    map[string][]struct{ HostIP, HostPort string }
		Networks map[string]struct{ IPAddress string }
	}
}

func (i inspection) name() string  { return strings.TrimPrefix(i.Name, "/") }
func (i inspection) running() bool { return i.State.Status == "running" }
func (i inspection) run() string   { return i.ID + " " + i.State.StartedAt }
func (i inspection) hash() string  { return i.Config.Labels["com.docker.compose.config-hash"] }

// list returns the containers of a project, or of one of its services. Those of "compose run" do not count.
func (e engine) list(ctx context.Context, project, service string) ([]identified, error) {
	labels := []string{"com.docker.compose.project=" + project, "com.docker.compose.oneoff=False"}
	if service != "" {
		labels = append(labels, "com.docker.compose.service="+service)
	}
	filters, _ := json.Marshal(map[string][]string{"label": labels})
	return ask[[]identified](ctx, e, http.MethodGet, "/containers/json?all=1&filters="+url.QueryEscape(string(filters)), nil)
}

// containers inspects those of a service, and sorts them by name.
func (e engine) containers(ctx context.Context, project, service string) ([]inspection, error) {
	listed, err := e.list(ctx, project, service)
	if err != nil {
		return nil, err
	}
	var all []inspection
	for _, container := range listed {
		found, err := ask[inspection](ctx, e, http.MethodGet, "/containers/"+container.ID+"/json", nil)
		if err == nil {
			all = append(all, found)
		} else if !errors.Is(err, errNotFound) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b inspection) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// imageID is empty if the engine does not have the image.
func (e engine) imageID(ctx context.Context, name string) (string, error) {
	image, err := ask[identified](ctx, e, http.MethodGet, "/images/"+name+"/json", nil)
	if errors.Is(err, errNotFound) {
		return "", nil
	}
	return image.ID, err
}

func (e engine) tag(ctx context.Context, id, name string) error {
	query := url.Values{"repo": {name}, "tag": {"latest"}}
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		query = url.Values{"repo": {name[:colon]}, "tag": {name[colon+1:]}}
	}
	_, err := e.call(ctx, http.MethodPost, "/images/"+id+"/tag?"+query.Encode(), nil)
	return err
}

// execute runs a command in a container, and returns an error unless it succeeds.
func (e engine) execute(ctx context.Context, id string, command []string) error {
	body, _ := json.Marshal(struct {
		Cmd                        []string
		AttachStdout, AttachStderr bool
	}{command, true, true})
	session, err := ask[identified](ctx, e, http.MethodPost, "/containers/"+id+"/exec", body)
	if err != nil {
		return err
	}
	if _, err := e.call(ctx, http.MethodPost, "/exec/"+session.ID+"/start", []byte("{}")); err != nil {
		return err
	}
	// The output may end a moment before the engine has the exit status.
	for {
		result, err := ask[struct {
			Running  bool
			ExitCode int
		}](ctx, e, http.MethodGet, "/exec/"+session.ID+"/json", nil)
		switch {
		case err != nil:
			return err
		case result.Running:
			time.Sleep(20 * time.Millisecond)
		case result.ExitCode != 0:
			return fmt.Errorf("the check ended with status %d", result.ExitCode)
		default:
			return nil
		}
	}
}
