package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tenure/tenure/planner/heal/app"
)

// A run is the supervision of a posted application.
type run struct {
	stop  context.CancelFunc
	ended chan struct{}
	err   error // set once ended is closed
}

func (r *run) over() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (s *Server) routeOrchestrator() {
	s.handle("GET /apps", s.listApps)
	s.handle("POST /apps", s.postApp)
	s.handle("GET /apps/{app}", s.getApp)
	s.handle("DELETE /apps/{app}", s.deleteApp)
}

func classify(err error) error {
	switch {
	case errors.Is(err, app.ErrInvalid):
		return refuse(http.StatusBadRequest, err)
	case errors.Is(err, app.ErrNotDeployed):
		return refuse(http.StatusNotFound, err)
	case errors.Is(err, app.ErrLocked):
		return refuse(http.StatusConflict, err)
	}
	return err
}

func (s *Server) listApps(w http.ResponseWriter, _ *http.Request) error {
	names, err := s.opts.Orchestrator.Names()
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string][]string{"apps": names})
}

func (s *Server) postApp(w http.ResponseWriter, r *http.Request) error {
	template, err := readTemplate(r.Body)
	if err != nil {
		return err
	}
	application, err := app.FromTOSCA(template, ".")
	if err != nil {
		return classify(err)
	}
	ctx, posted, err := s.enlist(application.Name)
	if err != nil {
		return err
	}
	deployment, err := s.opts.Orchestrator.Open(ctx, application)
	if err != nil {
		s.discharge(application.Name, posted)
		s.retire(posted, err)
		return classify(err)
	}
	go func() {
		err := deployment.Up(ctx)
		deployment.Close()
		if ctx.Err() == nil && !errors.Is(err, app.ErrTakenDown) {
			s.opts.Logger.Warn("supervision has ended", "app", application.Name, "error", err)
		}
		s.retire(posted, err)
	}()
	return created(w, http.StatusAccepted, "apps", application.Name, slices.Concat(template.Warnings, application.Warnings))
}

// enlist reserves a name for a run, which the caller must retire.
func (s *Server) enlist(name string) (context.Context, *run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch earlier := s.runs[name]; {
	case s.lifetime.Err() != nil:
		return nil, nil, refuse(http.StatusServiceUnavailable, errors.New("the server is closing"))
	case earlier != nil && !earlier.over():
		return nil, nil, classify(fmt.Errorf("application %q is %w", name, app.ErrLocked))
	case earlier == nil && len(s.runs) >= s.opts.MaxApps:
		return nil, nil, s.full()
	}
	ctx, stop := context.WithCancel(s.lifetime)
	s.runs[name] = &run{stop: stop, ended: make(chan struct{})}
	s.supervisors.Add(1)
	return ctx, s.runs[name], nil
}

func (s *Server) retire(r *run, err error) {
	r.stop()
	r.err = err
	close(r.ended)
	s.supervisors.Done()
}

// discharge forgets a run, unless a later one has its name.
func (s *Server) discharge(name string, r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runs[name] == r {
		delete(s.runs, name)
	}
}

func (s *Server) runOf(name string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[name]
}

func (s *Server) getApp(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		app.Status
		Error string `json:"error,omitempty"`
	}
	var err error
	if body.Status, err = s.opts.Orchestrator.Status(r.Context(), r.PathValue("app")); err != nil {
		return classify(err)
	}
	if posted := s.runOf(body.Name); posted != nil && posted.over() && !body.Supervised {
		body.Error = posted.err.Error()
	}
	return reply(w, http.StatusOK, body)
}

func (s *Server) deleteApp(_ http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("app")
	posted := s.runOf(name)
	// A client that stops waiting should not leave the application half down.
	if err := s.opts.Orchestrator.Down(s.lifetime, name); err != nil {
		return classify(err)
	}
	s.discharge(name, posted)
	return nil
}
