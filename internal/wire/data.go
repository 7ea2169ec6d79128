package wire

// The variables that only some tasks have.
const (
	EnvSetupDir = "TENURE_SETUP_DIR"
	EnvItem     = "TENURE_ITEM"
)

// A Setup is a command that succeeds once on an instance before any attempt with its ID starts there.
type Setup struct {
	ID      string            `json:"id"`
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
}

// Data is a Dataset that an attempt reads.
type Data struct {
	// Name places it at inputs/NAME. Without one it is the task's item.
	Name string `json:"name,omitempty"`
	// Digest is equal for equal content, which has Size bytes.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Either Listing is the key of the Dataset as JSON, which ends in its SHA-256, or Inline is set.
	Listing string   `json:"listing,omitempty"`
	Inline  *Dataset `json:"inline,omitempty"`
}

// A Dataset is files as they were when a job was submitted.
type Dataset struct {
	// Bucket is a URL, where a file's key is Prefix and its Path. If it is
	// empty, the file is in the job's bucket under Prefix and its Version.
	Bucket string `json:"bucket,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	// Single says that it is one file, and not a folder.
	Single bool       `json:"single,omitempty"`
	Files  []DataFile `json:"files"`
}

// A DataFile is one file of a Dataset.
type DataFile struct {
	Path string `json:"path"` // with slashes
	Size int64  `json:"size"`
	// Version is "sha256-HEX" for an uploaded file, and "md5-HEX" or "time-UNIX NANOSECONDS" for an object.
	Version    string `json:"version"`
	Executable bool   `json:"executable,omitempty"`
}

// Key is where a file of the Dataset is in its bucket.
func (d *Dataset) Key(f DataFile) string {
	if d.Bucket == "" {
		return d.Prefix + f.Version
	}
	return d.Prefix + f.Path
}

// ControlFormat is the newest format of a Control. Format 2 adds Setup, Data and Node.
const ControlFormat = 2

// Prepares reports whether the attempt needs an agent that reads format 2.
func (a *Attempt) Prepares() bool { return a.Setup != nil || len(a.Data) > 0 || a.Node != nil }

// LeastFormat is the oldest format that can say what c does. An agent that
// knows only an older one must leave, rather than run a task without its data.
func (c *Control) LeastFormat() int {
	for i := range c.Attempts {
		if c.Attempts[i].Prepares() {
			return ControlFormat
		}
	}
	return Format
}
