package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

// A model is a posted topology, with the states between which it is planned.
type model struct {
	topology *protocol.Topology
	states
}

type states struct {
	Current protocol.Configuration `json:"current"`
	Target  protocol.Configuration `json:"target"`
}

func (s *Server) routeModels() {
	s.handle("GET /mm", s.listModels)
	s.handle("POST /mm", s.postModel)
	s.handle("PUT /mm/{app}", s.putStates)
	s.handle("PUT /mm/{app}/plan", s.putStates) // as the Model Manager's own instructions have it
	s.handle("GET /mm/{app}/plan", s.getPlan)
	s.handle("GET /mm/{app}/psteps", s.getParallelSteps)
	s.handle("DELETE /mm/{app}", s.deleteModel)
}

func (s *Server) listModels(w http.ResponseWriter, _ *http.Request) error {
	s.mu.Lock()
	names := slices.AppendSeq([]string{}, maps.Keys(s.models))
	s.mu.Unlock()
	slices.Sort(names)
	return reply(w, http.StatusOK, map[string][]string{"apps": names})
}

func (s *Server) postModel(w http.ResponseWriter, r *http.Request) error {
	template, err := readTemplate(r.Body)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if _, taken := s.models[template.Name]; taken {
		err = refuse(http.StatusConflict, fmt.Errorf("application %q has already been posted", template.Name))
	} else if len(s.models) >= s.opts.MaxApps {
		err = s.full()
	} else {
		s.models[template.Name] = model{topology: template.Topology}
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return created(w, http.StatusCreated, "mm", template.Name, template.Warnings)
}

func (s *Server) full() error {
	return refuse(http.StatusInsufficientStorage, fmt.Errorf("the limit is %d applications: delete one first", s.opts.MaxApps))
}

// update calls change, under the lock, with the model that the request names.
func (s *Server) update(r *http.Request, change func(name string, m model) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := r.PathValue("app")
	m, found := s.models[name]
	if !found {
		return refuse(http.StatusNotFound, fmt.Errorf("no application %q has been posted", name))
	}
	return change(name, m)
}

func (s *Server) putStates(w http.ResponseWriter, r *http.Request) error {
	text, err := input.ReadAll(r.Body, s.opts.MaxBody)
	if err != nil {
		return refuse(http.StatusBadRequest, err)
	}
	var given states
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&given); err != nil || decoder.More() {
		return refuse(http.StatusBadRequest, errors.Join(errors.New(`the body must be {"current": {NODE: STATE}, "target": {NODE: STATE}}`), err))
	}
	err = s.update(r, func(name string, m model) error {
		for _, c := range []protocol.Configuration{given.Current, given.Target} {
			if _, err := m.topology.Settle(c); err != nil {
				return refuse(http.StatusBadRequest, err)
			}
		}
		if given.Current != nil {
			m.Current = given.Current
		}
		if given.Target != nil {
			m.Target = given.Target
		}
		s.models[name], given = m, m.states
		return nil
	})
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, given)
}

func (s *Server) deleteModel(_ http.ResponseWriter, r *http.Request) error {
	return s.update(r, func(name string, _ model) error {
		delete(s.models, name)
		return nil
	})
}

func (s *Server) plan(r *http.Request) (*planner.Plan, error) {
	var m model
	if err := s.update(r, func(_ string, found model) error { m = found; return nil }); err != nil {
		return nil, err
	}
	if err := s.searches.Acquire(r.Context(), 1); err != nil {
		return nil, refuse(http.StatusServiceUnavailable, err)
	}
	defer s.searches.Release(1)
	plan, err := s.opts.Planner.Plan(r.Context(), m.topology, m.Current, m.Target)
	if errors.Is(err, planner.ErrUnreachable) || errors.Is(err, planner.ErrBudget) {
		err = refuse(http.StatusUnprocessableEntity, err)
	}
	return plan, err
}

func actions(planned []planner.Action) []protocol.Action {
	plain := make([]protocol.Action, len(planned))
	for i, action := range planned {
		plain[i] = action.Action
	}
	return plain
}

func (s *Server) getPlan(w http.ResponseWriter, r *http.Request) error {
	plan, err := s.plan(r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, struct {
		Plan    []protocol.Action `json:"plan"`
		Cost    int64             `json:"cost"`
		Optimal bool              `json:"optimal"`
	}{actions(plan.Actions), plan.Cost, plan.Optimal})
}

func (s *Server) getParallelSteps(w http.ResponseWriter, r *http.Request) error {
	plan, err := s.plan(r)
	if err != nil {
		return err
	}
	body := struct {
		// Next is flat, as the Model Manager's clients expect.
		Next  []protocol.Action   `json:"parallelSteps"`
		Steps [][]protocol.Action `json:"steps"`
	}{[]protocol.Action{}, [][]protocol.Action{}}
	for _, step := range plan.Steps() {
		body.Steps = append(body.Steps, actions(step))
		body.Next = body.Steps[0]
	}
	return reply(w, http.StatusOK, body)
}
