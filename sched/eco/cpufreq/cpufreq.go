// Package cpufreq carries out eco's frequency decisions on a Linux host.
//
// It caps every cpufreq policy through scaling_max_freq, which works with any
// driver and leaves the governor free to go lower. Writing needs root.
package cpufreq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/tenure/tenure/sched/eco"
)

// Options tune New.
type Options struct {
	// Root holds the policy folders. The default is /sys/devices/system/cpu/cpufreq.
	Root string
}

// An Actuator is an eco.Actuator for the CPUs of one host. It is safe for concurrent use.
type Actuator struct {
	host     string
	mu       sync.Mutex
	policies []policy
}

// A policy is a set of CPUs that share a frequency. Frequencies are in kHz.
type policy struct {
	dir             string
	lowest, highest int64
}

// New returns the actuator for this machine, which the scheduler knows as host. It changes nothing yet.
func New(host string, opts Options) (*Actuator, error) {
	if opts.Root == "" && runtime.GOOS != "linux" {
		return nil, fmt.Errorf("cpufreq needs Linux: %w", errors.ErrUnsupported)
	}
	root := cmp.Or(opts.Root, "/sys/devices/system/cpu/cpufreq")
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, fmt.Errorf("cpufreq: %w", err)
	}
	a := &Actuator{host: host}
	for _, entry := range entries {
		p := policy{dir: filepath.Join(root, entry.Name())}
		if !strings.HasPrefix(entry.Name(), "policy") || p.offline() {
			continue
		}
		var errLowest, errHighest error
		p.lowest, errLowest = p.read("cpuinfo_min_freq")
		p.highest, errHighest = p.read("cpuinfo_max_freq")
		if err := cmp.Or(errLowest, errHighest); err != nil {
			return nil, err
		}
		a.policies = append(a.policies, p)
	}
	if len(a.policies) == 0 {
		return nil, fmt.Errorf("%s has no cpufreq policy; virtual machines seldom do", root)
	}
	return a, nil
}

// Apply carries out SetFrequency, to the action's MHz or, if that is unknown, to
// its Speed as a share of the hardware's maximum. The fastest state and PowerOn
// lift the cap. Other kinds are unsupported, and other hosts an error.
func (a *Actuator) Apply(ctx context.Context, action eco.Action) error {
	switch {
	case action.Kind == eco.PowerOn:
		action.Speed = 1
	case action.Kind != eco.SetFrequency:
		return fmt.Errorf("cpufreq cannot %s: %w", action.Kind, errors.ErrUnsupported)
	case action.MHz <= 0 && !(action.Speed > 0):
		return fmt.Errorf("%w: the action gives no frequency", eco.ErrInvalid)
	}
	if action.Host != a.host {
		return fmt.Errorf("%w: the action is for %q, and this host is %q", eco.ErrInvalid, action.Host, a.host)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var failures error
	for _, p := range a.policies {
		kHz := int64(action.MHz) * 1000
		if kHz <= 0 || action.Speed >= 1 {
			kHz = int64(math.Ceil(min(action.Speed, 1) * float64(p.highest)))
		}
		failures = errors.Join(failures, p.limit(min(max(kHz, p.lowest), p.highest)))
	}
	return failures
}

// offline reports a policy none of whose CPUs is online: its files cannot be read.
func (p policy) offline() bool {
	cpus, err := os.ReadFile(filepath.Join(p.dir, "affected_cpus"))
	if err != nil {
		return !errors.Is(err, os.ErrNotExist) && !errors.Is(err, os.ErrPermission)
	}
	return strings.TrimSpace(string(cpus)) == ""
}

func (p policy) limit(kHz int64) error {
	floor, err := p.read("scaling_min_freq")
	if err == nil && floor > kHz {
		err = p.write("scaling_min_freq", kHz) // older kernels refuse a maximum below the minimum
	}
	if err != nil {
		return err
	}
	return p.write("scaling_max_freq", kHz)
}

func (p policy) read(name string) (int64, error) {
	path := filepath.Join(p.dir, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	kHz, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return kHz, nil
}

// write never creates a file, so that a wrong root fails instead of seeming to work.
func (p policy) write(name string, kHz int64) error {
	f, err := os.OpenFile(filepath.Join(p.dir, name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, kHz)
	return errors.Join(err, f.Close())
}
