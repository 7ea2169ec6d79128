package spark

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// An executorInfo is what one executor offers.
type executorInfo struct {
	Cores     uint16 `json:"Total Cores"`
	Resources map[string]struct{ Addresses []string }
}

// An executorChange gives an executor's new size, which is nothing if it was removed.
type executorChange struct {
	id string
	executorInfo
}

// taskNeeds are the amounts that one task takes of "cpus" and of resources such as "gpu".
type taskNeeds map[string]float64

func (n taskNeeds) set(resource string, amount float64) error {
	if !(amount >= 0 && amount <= math.MaxUint16) || amount == 0 && resource == "cpus" {
		return fmt.Errorf("a task cannot take %v of %.40s", amount, resource)
	}
	n[resource] = amount
	return nil
}

// slots returns how many tasks the executor runs at once. A fraction of a GPU never spans two.
func (n taskNeeds) slots(e executorInfo) int {
	slots := float64(e.Cores)
	for resource, amount := range n {
		devices := float64(len(e.Resources[resource].Addresses))
		switch {
		case resource == "cpus":
			slots = min(slots, float64(e.Cores)/amount)
		case devices == 0 || amount == 0: // local mode lists no devices, and sets no limit by them
		case amount < 1:
			slots = min(slots, devices*math.Floor(1/amount))
		default:
			slots = min(slots, devices/amount)
		}
	}
	return int(slots)
}

// peak returns the largest sum of size over the executors that ran at one time.
func peak(changes []executorChange, size func(executorInfo) int) int {
	sizes, sum, most := map[string]int{}, 0, 0
	for _, change := range changes {
		sum += size(change.executorInfo) - sizes[change.id]
		sizes[change.id], most = size(change.executorInfo), max(most, sum)
	}
	return most
}

// executorChanged serves removals too, which carry no cores.
func (b *builder) executorChanged(e *event) error {
	b.executors = append(b.executors, executorChange{e.ExecutorID, e.Executor})
	b.items++
	for _, resource := range e.Executor.Resources {
		b.items += 1 + len(resource.Addresses)
	}
	return nil
}

// environmentUpdated may come after the first executors, as it does in local mode.
func (b *builder) environmentUpdated(e *event) error {
	for key, value := range e.SparkProperties {
		resource, isResource := strings.CutPrefix(key, "spark.task.resource.")
		resource, isAmount := strings.CutSuffix(resource, ".amount")
		if key == "spark.task.cpus" {
			resource = "cpus"
		} else if !isResource || !isAmount {
			continue
		}
		amount, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if err != nil {
			return fmt.Errorf("%.80s is %.40q, which is not a number", key, value)
		}
		if err := b.needs.set(resource, amount); err != nil {
			return err
		}
	}
	return nil
}

// resourceProfileAdded takes in the default profile, which repeats the properties.
func (b *builder) resourceProfileAdded(e *event) error {
	if e.ResourceProfile != 0 {
		return nil
	}
	for resource, request := range e.TaskRequests {
		if err := b.needs.set(resource, request.Amount); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) countSlots() {
	b.profile.Cores = peak(b.executors, func(e executorInfo) int { return int(e.Cores) })
	b.profile.Slots = peak(b.executors, b.needs.slots)
	if n := len(b.ownResources); n > 0 {
		b.warnf("%d stages have resource profiles of their own, but each of their tasks is replayed on one ordinary slot", n)
	}
}
