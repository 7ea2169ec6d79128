package fakecloud

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
)

// An Op is a kind of request.
type Op string

// The kinds of request.
const (
	Launch    Op = "launch"
	Poll      Op = "poll" // of a long-running operation
	Get       Op = "get"
	List      Op = "list"
	Terminate Op = "terminate"
	Events    Op = "events" // that tell why a VM ended
	Catalog   Op = "catalog"
	Prices    Op = "prices" // from outside the compute API
)

// A Fault spoils the next request of its kind.
type Fault struct {
	Op            Op
	Status        int
	Code, Message string
	// InOperation accepts a launch and fails it later.
	InOperation bool
	// LoseReply carries the request out, then drops the connection.
	LoseReply bool
}

// Inject queues faults.
func (c *Cloud) Inject(faults ...Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, faults...)
}

// Requests counts those served by kind, and those refused for passing a rate limit.
func (c *Cloud) Requests() (served map[Op]int, throttled int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.requests), c.throttled
}

// A call is a request being served, with the cloud locked.
type call struct {
	*http.Request
	w http.ResponseWriter
	// doom is how a launch is to fail after it has been accepted, or nil.
	doom *Fault
}

// A handler returns nil, or its refusal.
type handler func(call) *Fault

func refusal(status int, code, message string) *Fault {
	return &Fault{Status: status, Code: code, Message: message}
}

func (c *Cloud) route(pattern string, op Op, handle handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, op, handle) })
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request, op Op, handle handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit := c.limits[op]; c.opts.RateLimits && limit != nil && !limit.Allow() {
		c.throttled++
		c.refuse(w, c.throttle)
		return
	}
	c.requests[op]++
	this := call{Request: r, w: w}
	if i := slices.IndexFunc(c.faults, func(f Fault) bool { return f.Op == op }); i >= 0 {
		fault := c.faults[i]
		c.faults = slices.Delete(c.faults, i, i+1)
		switch {
		case fault.LoseReply:
			handle(call{Request: r, w: httptest.NewRecorder()})
			panic(http.ErrAbortHandler)
		case fault.InOperation:
			this.doom = &fault
		default:
			c.refuse(w, fault)
			return
		}
	}
	if fault := handle(this); fault != nil {
		c.refuse(w, *fault)
	}
}

// page cuts out the items that a token asks for, and returns the next token.
func page[T any](c *Cloud, items []T, token string, usualSize int) ([]T, string) {
	from, _ := strconv.Atoi(token)
	from = min(from, len(items))
	if to := from + cmp.Or(c.opts.PageSize, usualSize); to < len(items) {
		return items[from:to], strconv.Itoa(to)
	}
	return items[from:], ""
}

type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, body object) *Fault {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
	return nil
}

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// An operation creates a VM, and is done at its second poll.
type operation struct {
	name  string
	vm    *VM
	polls int
}

func (o *operation) done() bool { return o.polls >= 2 }

func (c *Cloud) beginOperation(vm *VM) *operation {
	o := &operation{name: strconv.Itoa(len(c.operations)), vm: vm}
	c.operations = append(c.operations, o)
	return o
}

func (c *Cloud) pollOperation(name string) *operation {
	n, _ := strconv.Atoi(name)
	c.operations[n].polls++
	return c.operations[n]
}
