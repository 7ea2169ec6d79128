// Package fakecloud imitates EC2, Compute Engine and Azure on loopback, for the
// real SDK clients to talk to. It speaks their wire formats without their SDKs'
// types, keeps state, and on request is as awkward as they are: it lags, pages,
// throttles, fails inside operations and loses replies.
package fakecloud

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// Options make a cloud harder to use.
type Options struct {
	PageSize   int  // 0 is the cloud's own
	Lag        int  // how many reads miss a new VM
	RateLimits bool // throttle as the cloud does
	ImageGiB   int  // the size of every machine image, under which a disk is refused
	// Extra are more machine types, which have GPUs or take them.
	Extra []Extra
	// EvictionLeaves makes an eviction on Azure leave the VM's interface and address.
	EvictionLeaves bool
	// Unprepared is an account as it may be before its set-up: without
	// permissions, quota, network and more, and with a costly bucket.
	Unprepared bool
	// Boot plays the machine. Its context ends when the VM does.
	Boot func(ctx context.Context, cloud *Cloud, vm VM)
}

// A Cause is why a VM ended.
type Cause string

// The causes of an end.
const (
	Preempted  Cause = "preempted"
	Deleted    Cause = "deleted"
	PoweredOff Cause = "powered off"
	Broken     Cause = "broken"
)

// A VM is a machine as it was asked for, and what became of it.
type VM struct {
	ID, Name, Zone, Type, Image, Identity string
	Spot                                  bool
	MaxPrice                              float64
	DiskType, Security                    string
	// Attached is an accelerator type that was asked for, AttachedCount times.
	Attached      string
	AttachedCount int
	DiskGiB       int
	RunLimit      time.Duration
	Tags          map[string]string
	UserData      string
	// Leaks names what the launch failed to tag, or to have deleted with the VM.
	Leaks []string

	Created, Ended time.Time
	Cause          Cause // empty while it runs
	Billed         bool  // false once the machine and its disks are freed
	// HasInterface and HasAddress are Azure's, where those can outlive the VM.
	HasInterface, HasAddress bool

	token, request string // for idempotency
	unseen         int
	noticed        bool
	updateFailed   bool
	reserved       bool   // its interface, against the next deletion
	failure        *Fault // of its creation
	events         []event
	halt           context.CancelFunc
}

type event struct {
	cause Cause
	at    time.Time
}

func (vm *VM) leaksUnless(fine bool, what string) {
	if !fine {
		vm.Leaks = append(vm.Leaks, what)
	}
}

func (vm *VM) privateIP() string {
	n, _ := strconv.Atoi(vm.ID)
	return "10.0." + strconv.Itoa(n/256%256) + "." + strconv.Itoa(n%256)
}

// A Cloud is one cloud, with a home region that has the bucket and a remote one that has the same prices.
type Cloud struct {
	URL string
	// Home and Remote are regions. Zones are those of Home, and RemoteZone is the other's only one.
	Home, Remote, RemoteZone string
	Zones                    []string
	Types                    Types

	opts Options
	mux  *http.ServeMux
	// powerOffFrees is true where a guest that powers off stops costing money.
	powerOffFrees bool
	refuse        func(w http.ResponseWriter, fault Fault)
	throttle      Fault
	limits        map[Op]*rate.Limiter
	guests        sync.WaitGroup

	mu         sync.Mutex
	vms        []*VM
	operations []*operation
	faults     []Fault
	requests   map[Op]int
	throttled  int
	exhausted  string // a zone
}

func start(tb testing.TB, c *Cloud, opts Options) *Cloud {
	c.opts, c.mux, c.requests = opts, http.NewServeMux(), map[Op]int{}
	c.mux.HandleFunc("POST /guest/{id}/poweroff", func(_ http.ResponseWriter, r *http.Request) { c.End(r.PathValue("id"), PoweredOff) })
	server := httptest.NewServer(c.mux)
	c.URL = server.URL
	tb.Cleanup(func() {
		for _, vm := range c.VMs() {
			c.End(vm.ID, Deleted)
		}
		c.guests.Wait()
		server.Close()
	})
	return c
}

// VMs returns all that were ever made, oldest first.
func (c *Cloud) VMs() []VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	vms := make([]VM, len(c.vms))
	for i, vm := range c.vms {
		vms[i] = *vm
	}
	return vms
}

// Named returns the last VM of a launch, or the zero value.
func (c *Cloud) Named(name string) VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *cmp.Or(c.last(func(vm *VM) bool { return vm.Name == name }), &VM{})
}

// AddStranger starts a VM that somebody else owns.
func (c *Cloud) AddStranger(name string, tags map[string]string) VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	vm := &VM{Name: name, Zone: c.Zones[0], Type: c.Types.Small, Tags: tags, HasInterface: true, HasAddress: true}
	c.create(vm)
	vm.unseen = 0
	return *vm
}

// Notify announces a VM's preemption in its metadata.
func (c *Cloud) Notify(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byID(id).noticed = true
}

// FailUpdate makes an operation on a running VM fail, which leaves it running.
func (c *Cloud) FailUpdate(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byID(id).updateFailed = true
}

// End stops a VM as the cloud, or somebody else, would.
func (c *Cloud) End(id string, cause Cause) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(c.byID(id), cause)
}

// Exhaust makes every later launch in a zone fail for lack of capacity.
func (c *Cloud) Exhaust(zone string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exhausted = zone
}

// Forget drops what makes repeated requests idempotent, as clouds do after a while.
func (c *Cloud) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, vm := range c.vms {
		vm.token = ""
	}
}

// MetadataURL is where a VM finds its metadata service. A POST to /poweroff under it turns the VM off.
func (c *Cloud) MetadataURL(id string) string { return c.URL + "/guest/" + id }

func (c *Cloud) create(vm *VM) {
	c.vms = append(c.vms, vm)
	vm.ID, vm.Created, vm.Billed, vm.unseen = strconv.Itoa(len(c.vms)), time.Now().UTC(), true, c.opts.Lag
	var ctx context.Context
	ctx, vm.halt = context.WithCancel(context.Background())
	if vm.failure != nil {
		vm.Cause, vm.Ended = Broken, vm.Created
	} else if booted := *vm; c.opts.Boot != nil && vm.UserData != "" {
		c.guests.Go(func() { c.opts.Boot(ctx, c, booted) })
	}
}

func (c *Cloud) end(vm *VM, cause Cause) {
	if !vm.Billed {
		return
	}
	now := time.Now().UTC()
	vm.events = append(vm.events, event{cause, now})
	if vm.Cause == "" {
		vm.Cause, vm.Ended = cause, now
	}
	vm.Billed = cause != Deleted && cause != Preempted && !c.powerOffFrees
	vm.reserved = cause == Preempted && c.opts.EvictionLeaves
	if !vm.Billed && !vm.reserved {
		vm.HasInterface, vm.HasAddress = false, false
	}
	vm.halt()
}

func (c *Cloud) zonesIn(region string) []string {
	return map[string][]string{c.Home: c.Zones, c.Remote: {c.RemoteZone}}[region]
}

func (c *Cloud) regionOf(vm *VM) string { return choose(vm.Zone == c.RemoteZone, c.Remote, c.Home) }

func (c *Cloud) byID(id string) *VM {
	if n, _ := strconv.Atoi(id); n >= 1 && n <= len(c.vms) {
		return c.vms[n-1]
	}
	return nil
}

func (c *Cloud) last(match func(*VM) bool) *VM {
	for _, vm := range slices.Backward(c.vms) {
		if match(vm) {
			return vm
		}
	}
	return nil
}

func (c *Cloud) diskUnderImage(vm *VM) bool { return vm.DiskGiB > 0 && vm.DiskGiB < c.opts.ImageGiB }

// seen counts as a read of a VM, which may be nil.
func (vm *VM) seen() bool {
	if vm == nil {
		return false
	}
	vm.unseen--
	return vm.unseen < 0
}

func (c *Cloud) visible(match func(*VM) bool) (vms []*VM) {
	for _, vm := range c.vms {
		if match(vm) && vm.seen() {
			vms = append(vms, vm)
		}
	}
	return vms
}

// guest serves part of the metadata service to VMs that send the header.
func (c *Cloud) guest(method, path, header, value string, reply func(*VM, *http.Request) (body string)) {
	c.mux.HandleFunc(method+" /guest/{id}"+path, func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if r.Header.Get(header) != value {
			http.Error(w, "missing "+header, http.StatusUnauthorized)
		} else if body := reply(c.byID(r.PathValue("id")), r); body == "" {
			http.NotFound(w, r)
		} else {
			_, _ = w.Write([]byte(body))
		}
	})
}
