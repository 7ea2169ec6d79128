package drivers

import "context"

// A Checker is a Provider that can try what a launch depends on, and launch nothing.
type Checker interface {
	// Check is about running count instances at once. The specs, of which there
	// is at least one, are alternatives that differ in market, cheapest first.
	Check(ctx context.Context, specs []LaunchSpec, count int) []Finding
}

// A Finding is the outcome of one check.
type Finding struct {
	// Provider is empty for what does not depend on one. A Checker need not set it.
	Provider string `json:"provider,omitempty"`
	// Subject is a word such as "credentials", "permissions", "quota", "bucket", "network", "image" or "agent".
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	// Remedy says what to do unless the verdict is VerdictOK.
	Remedy string `json:"remedy,omitempty"`
}

// A Verdict says what a Finding means for a job.
type Verdict string

// The verdicts.
const (
	VerdictOK      Verdict = "ok"
	VerdictWarning Verdict = "warning" // the job may be slower or dearer, or the check could not be made
	VerdictFailed  Verdict = "failed"  // the job would not run
)
