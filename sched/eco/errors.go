package eco

import (
	"errors"
	"fmt"
)

var (
	// ErrInvalid is wrapped by the error for a class, host, customer or VM that makes no sense.
	ErrInvalid = errors.New("invalid")
	// ErrPlaced is wrapped by the error for placing an ID that is in use.
	ErrPlaced = errors.New("already placed")
	// ErrNotPlaced is wrapped by the error for releasing an ID that is not.
	ErrNotPlaced = errors.New("not placed")
)

// A Reason says why no host could take a VM.
type Reason string

const (
	// TooLarge means that the VM would fit no host even if all were empty.
	TooLarge Reason = "too-large"
	// NoCPU means that no host has the CPU free, even with every cut that customers allow.
	NoCPU Reason = "no-cpu"
	// NoMemory means that no host has the memory free.
	NoMemory Reason = "no-memory"
	// NoDisk means that no host has the disk free.
	NoDisk Reason = "no-disk"
	// NoBandwidth means that no host has the bandwidth free.
	NoBandwidth Reason = "no-bandwidth"
	// Fragmented means that some host has each resource free, but none has all.
	Fragmented Reason = "fragmented"
	// Constrained means that the hosts with room are ruled out by the VM's Constraints.
	Constrained Reason = "constrained"
	// Unprofitable means that the cuts would lose more income than the VM brings.
	Unprofitable Reason = "unprofitable"
	// NoBid means that no provider bid within an auction's price limit.
	NoBid Reason = "no-bid"
)

// A RejectedError reports a VM for which there is no room.
type RejectedError struct {
	VM     string
	Reason Reason
}

// Error names the VM and the reason.
func (e *RejectedError) Error() string { return fmt.Sprintf("VM %q rejected: %s", e.VM, e.Reason) }

// mergeReasons gives the reason for two sets of hosts from the reason for each.
func mergeReasons(a, b Reason) Reason {
	switch {
	case a == TooLarge || b == Unprofitable || a == b:
		return b
	case b == TooLarge || a == Unprofitable:
		return a
	case a == Constrained || b == Constrained:
		return Constrained
	}
	return Fragmented
}
