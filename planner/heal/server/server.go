// Package server offers the planner, and optionally package app, over HTTP.
// docs/app-server.md lists the routes.
package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/protocol/tosca"
)

// Options are a Server's optional settings.
type Options struct {
	// Token is the bearer token that every request must carry. Without one,
	// only connections over loopback are served.
	Token string
	// Hosts are the names by which clients may call the server, besides localhost and IP addresses.
	Hosts []string
	// MaxBody is the size of the largest request, in bytes. The default is 4 MiB.
	MaxBody int64
	// MaxApps is how many templates may be posted at a time. The default is 100.
	MaxApps int
	// Planner defaults to planner.New(planner.Options{}).
	Planner planner.Planner
	// Orchestrator turns on the routes under /apps, which run the commands of
	// posted applications on this machine and wherever it has credentials. It needs Token.
	Orchestrator *app.Manager
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// A Server is an http.Handler. It keeps posted templates in memory.
type Server struct {
	opts   Options
	routes *http.ServeMux
	// searches bounds the memory that plans take at once.
	searches *semaphore.Weighted

	mu     sync.Mutex
	models map[string]model
	runs   map[string]*run

	lifetime    context.Context // of the supervisors
	end         context.CancelFunc
	supervisors sync.WaitGroup
}

// New returns a Server. If it has an Orchestrator, close it when done.
func New(opts Options) (*Server, error) {
	switch {
	case opts.Orchestrator != nil && opts.Token == "":
		return nil, errors.New("the orchestrator runs posted commands, so it needs a token")
	case opts.MaxBody < 0 || opts.MaxApps < 0:
		return nil, errors.New("a limit is negative")
	case opts.Planner == nil:
		opts.Planner = planner.New(planner.Options{})
	}
	opts.MaxBody, opts.MaxApps = cmp.Or(opts.MaxBody, 4<<20), cmp.Or(opts.MaxApps, 100)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &Server{opts: opts, routes: http.NewServeMux(), models: map[string]model{}, runs: map[string]*run{}}
	s.searches = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))
	s.lifetime, s.end = context.WithCancel(context.Background())
	s.routeModels()
	if opts.Orchestrator != nil {
		s.routeOrchestrator()
	}
	s.routes.HandleFunc("/", s.unrouted)
	return s, nil
}

// Close ends the supervision of posted applications, and leaves their components running.
func (s *Server) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.supervisors.Wait()
	return nil
}

// ServeHTTP checks a request's Host, Origin and token, and serves it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := s.admit(w, r); err != nil {
		s.fail(w, err)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, s.opts.MaxBody)
	s.routes.ServeHTTP(w, r)
}

func (s *Server) admit(w http.ResponseWriter, r *http.Request) error {
	// A page can point a name of its own at this machine, but not an address or localhost.
	host := (&url.URL{Host: r.Host}).Hostname()
	named := func(name string) bool { return strings.EqualFold(name, host) }
	if net.ParseIP(host) == nil && !named("localhost") && !slices.ContainsFunc(s.opts.Hosts, named) {
		return refuse(http.StatusForbidden, fmt.Errorf("this server does not go by the name %q", host))
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return refuse(http.StatusForbidden, errors.New("requests from other origins are refused"))
		}
	}
	if s.opts.Token == "" {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().Unmap().IsLoopback() {
			return refuse(http.StatusForbidden, errors.New("this server has no token, so it serves only loopback"))
		}
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.opts.Token))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) == 0 || !strings.EqualFold(scheme, "Bearer") {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuse(http.StatusUnauthorized, errors.New("the bearer token is missing or wrong"))
	}
	return nil
}

// A refusal is an error with its HTTP status.
type refusal struct {
	status int
	error
}

func refuse(status int, err error) error {
	if errors.As(err, new(*http.MaxBytesError)) || errors.Is(err, input.ErrTooLarge) {
		status = http.StatusRequestEntityTooLarge
	}
	return refusal{status, err}
}

func (s *Server) handle(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			s.fail(w, err)
		}
	})
}

// unrouted stands in for ServeMux's own 404 and 405, which are plain text.
func (s *Server) unrouted(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := s.routes.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	switch methods := strings.Join(allowed, ", "); {
	case methods != "":
		w.Header().Set("Allow", methods)
		s.fail(w, refuse(http.StatusMethodNotAllowed, fmt.Errorf("%s takes %s, not %s", r.URL.Path, methods, r.Method)))
	case s.opts.Orchestrator == nil && strings.HasPrefix(r.URL.Path+"/", "/apps/"):
		s.fail(w, refuse(http.StatusNotFound, errors.New("this server only plans, under /mm: /apps needs --orchestrate, or Options.Orchestrator in Go")))
	default:
		s.fail(w, refuse(http.StatusNotFound, fmt.Errorf("there is no route %s", r.URL.Path)))
	}
}

func (s *Server) fail(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		refused.status = http.StatusInternalServerError
		s.opts.Logger.Warn("request failed", "error", err)
	}
	_ = reply(w, refused.status, map[string]string{"error": err.Error()})
}

// reply returns nil, for handlers to pass on: a client that has gone cannot be told more.
func reply[T any](w http.ResponseWriter, status int, body T) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
	return nil
}

// created answers a POST. The location is relative, so that it holds under any prefix.
func created(w http.ResponseWriter, status int, collection, name string, warnings []string) error {
	w.Header().Set("Location", collection+"/"+url.PathEscape(name))
	return reply(w, status, struct {
		Name     string   `json:"name"`
		Warnings []string `json:"warnings"`
	}{name, append([]string{}, warnings...)})
}

// readTemplate never opens a file of this machine.
func readTemplate(body io.Reader) (*tosca.Template, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, err)
	}
	template, err := tosca.Read(bytes.NewReader(data), tosca.Options{})
	if errors.Is(err, tosca.ErrNotTemplate) {
		err = fmt.Errorf("%w; this server takes no Compose files", err)
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, err)
	}
	if strings.Trim(template.Name, "./") == "" || len(template.Name) > 200 {
		return nil, refuse(http.StatusBadRequest, errors.New("the template needs a template_name of at most 200 bytes"))
	}
	return template, nil
}
