package proc

// A Detached is a process that outlives the program that started it, described
// so that a later program can find it again. The zero value is no process.
type Detached struct {
	PID int `json:"pid"`
	// Birth tells the process from a later one with the same number.
	Birth string `json:"birth"`
	// Marker is an entry of its environment, which its descendants inherit.
	Marker string `json:"marker"`
	// Reaper is its parent, which adopts its orphans. The first release had none.
	Reaper      int    `json:"reaper,omitempty"`
	ReaperBirth string `json:"reaper_birth,omitempty"`
	// Cgroup is the folder of a cgroup that holds it, where one could be had.
	Cgroup string `json:"cgroup,omitempty"`
}
