package core

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/internal/record"
)

// Users write these tables, from any process. The controller only removes a
// notice from the inbox, in the commit that obeys it.
var (
	Requests    = record.Table[Request]{Kind: "request"}
	Inbox       = record.Table[Notice]{Kind: "inbox"}
	StateLimits = record.Table[Limits]{Kind: "limits"}
)

// Want is what a user has last ordered for a job.
type Want string

// The orders.
const (
	WantRun    Want = "run"
	WantStop   Want = "stop" // after a last checkpoint
	WantCancel Want = "cancel"
)

// A Request is a job as its user wants it. It states the goal and not a step,
// so a controller that reads it late, twice or after a crash does the same.
type Request struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Serial orders the jobs of a state. A name stands for the latest job that has it.
	Serial      int    `json:"serial"`
	Fingerprint string `json:"fingerprint"`
	Tasks       int    `json:"tasks"`

	// Revision counts the changes and Run the submissions. RetryRun is the latest submission that gives failed tasks another try.
	Revision int  `json:"revision"`
	Run      int  `json:"run"`
	RetryRun int  `json:"retry_run,omitempty"`
	Want     Want `json:"want"`
	// Enforced is set once a user who cancelled has ended the job's instances in place of a controller that did not.
	Enforced    bool      `json:"enforced,omitempty"`
	SubmittedAt time.Time `json:"submitted_at"`
	// Advice is what looked like a mistake at the latest submission.
	Advice []string `json:"advice,omitempty"`

	Site SiteAddress `json:"site"`
	// InMemory names the options, other than providers, that the job was submitted with and that cannot be stored.
	InMemory []string `json:"in_memory,omitempty"`
	// Files is the manifest of the job's files.
	Files string `json:"files,omitempty"`
	// Borrows has the IDs of the earlier jobs whose objects its results and checkpoints may need.
	Borrows []string `json:"borrows,omitempty"`
	// StartFrom is the manifest of the folder that its tasks begin with.
	StartFrom string `json:"start_from,omitempty"`
	// Agents are in the bucket, and came from AgentFiles. Both are by architecture.
	Agents     map[string]drivers.AgentBinary `json:"agents,omitempty"`
	AgentFiles map[string]string              `json:"agent_files,omitempty"`
	// Output is a folder on the machine Host, which is named only in a state that several machines share.
	Output string `json:"output,omitempty"`
	Host   string `json:"host,omitempty"`
}

// A SiteAddress says where a job runs. Jobs with the same one can share instances.
type SiteAddress struct {
	ProviderURLs []string `json:"provider_urls,omitempty"`
	// Providers names those that were given as values.
	Providers []string `json:"providers,omitempty"`
	Bucket    string   `json:"bucket,omitempty"` // empty for the folder inside the state
}

// Key is equal for equal addresses.
func (a SiteAddress) Key() string {
	return fmt.Sprintf("%q %q %q", a.ProviderURLs, a.Providers, a.Bucket)
}

// A Notice tells the controller that a job's Request has changed.
type Notice struct {
	Job      string `json:"job"`
	Revision int    `json:"revision"`
}

func (n Notice) id() string { return fmt.Sprintf("%s.%d", n.Job, n.Revision) }

// Revise adds to b the writing of a changed Request, and its notice.
func (r *Request) Revise(b *record.Batch) {
	r.Revision++
	notice := Notice{r.ID, r.Revision}
	Requests.Put(b, StateScope, r.ID, r)
	Inbox.Put(b, StateScope, notice.id(), &notice)
}

// Standing is the state of a job as its user should see it, which counts an
// order that no controller has obeyed yet. The record may be nil.
func (r *Request) Standing(job *JobRecord) JobState {
	switch {
	case r.Want == WantCancel && r.Enforced && (job == nil || job.Revision < r.Revision || job.State == JobRunning):
		return JobCancelled
	case job == nil:
		return JobRunning
	case job.Revision < r.Revision && (r.Want == WantRun || job.Run < r.Run || r.Tasks > job.Summary.Tasks):
		return JobRunning
	}
	return job.State
}

// Limits bound what all the jobs of a state may use together. 0 is no limit.
type Limits struct {
	Parallel int     `json:"parallel,omitempty"`
	Spend    float64 `json:"spend,omitempty"`
}
