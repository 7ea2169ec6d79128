package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/tenure/tenure/spot/runner"
)

const maxInput = 4096

type service struct {
	runner    *runner.Runner
	dir, self string
	// numbering makes calls wait for each other while they get their numbers.
	numbering sync.Mutex
}

func newService(ctx context.Context, dir string) (s *service, err error) {
	s = &service{dir: dir}
	if s.self, err = os.Executable(); err != nil {
		return nil, err
	}
	s.runner, err = runner.New(ctx, filepath.Join(dir, "state"), runner.Options{ProviderURLs: []string{"local://?mtbf=10m"}})
	return s, err
}

func (s *service) control(ctx context.Context) error {
	if err := s.runner.SetLimits(ctx, runner.StateLimits{Parallel: 4}); err != nil {
		return err
	}
	return s.runner.Serve(ctx, runner.ServeOptions{})
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{tenant}/{function}", answer(s.start))
	mux.HandleFunc("GET /{tenant}/{call}", answer(s.look))
	return mux
}

type reply struct {
	Call   string           `json:"call,omitempty"`
	State  runner.TaskState `json:"state,omitempty"`
	Result string           `json:"result,omitempty"`
	Error  string           `json:"error,omitempty"`
}

var errNotFound = errors.New("no such function or call")

func answer(handle func(*http.Request) (reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		request.Body = http.MaxBytesReader(w, request.Body, maxInput)
		r, err := handle(request)
		w.Header().Set("Content-Type", "application/json")
		switch {
		case errors.Is(err, errNotFound), errors.Is(err, runner.ErrNoJob):
			w.WriteHeader(http.StatusNotFound)
		case errors.Is(err, runner.ErrInvalid), errors.As(err, new(*http.MaxBytesError)):
			w.WriteHeader(http.StatusBadRequest)
		case err != nil:
			w.WriteHeader(http.StatusInternalServerError)
		}
		if err != nil {
			r = reply{Error: err.Error()}
		}
		_ = json.NewEncoder(w).Encode(r) // the client has gone
	}
}

// start adds a call to the tenant's job, or begins the job with it.
func (s *service) start(request *http.Request) (reply, error) {
	ctx, tenant, function := request.Context(), request.PathValue("tenant"), request.PathValue("function")
	input, err := io.ReadAll(request.Body)
	if err != nil {
		return reply{}, err
	} else if functions[function] == nil {
		return reply{}, errNotFound
	}
	s.numbering.Lock()
	defer s.numbering.Unlock()
	job, err := s.runner.Job(ctx, tenant)
	task := runner.Task{
		Name: "c" + strconv.Itoa(len(job.Graph)+1), Command: []string{s.self, callArgument, function}, Env: map[string]string{inputVariable: string(input)},
	}
	if errors.Is(err, runner.ErrNoJob) {
		job = runner.Job{Name: tenant, Graph: []runner.Task{task}, Limits: runner.Limits{Spend: 10, Failures: 1}}
		_, err = s.runner.Submit(ctx, job, runner.JobOptions{Output: filepath.Join(s.dir, "results", tenant), Detach: true})
	} else if err == nil {
		err = s.runner.Add(ctx, tenant, task)
	}
	return reply{Call: task.Name}, err
}

func (s *service) look(request *http.Request) (reply, error) {
	tenant := request.PathValue("tenant")
	number, err := strconv.Atoi(strings.TrimPrefix(request.PathValue("call"), "c"))
	if err != nil || number < 1 {
		return reply{}, errNotFound
	}
	tasks, err := s.runner.Tasks(request.Context(), tenant, number-1, 1)
	if err != nil {
		return reply{}, err
	} else if len(tasks) == 0 {
		return reply{}, errNotFound
	}
	r := reply{State: tasks[0].State, Error: tasks[0].Error}
	if r.State == runner.TaskSucceeded {
		result, err := os.ReadFile(filepath.Join(s.dir, "results", tenant, tasks[0].Name, "result"))
		r.Result = string(result)
		if err != nil {
			r.State = runner.TaskRunning // its result is on the way from the bucket
		}
	}
	return r, nil
}
