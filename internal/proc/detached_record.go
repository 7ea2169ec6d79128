package proc

// A Detached is a process that outlives the program that started it, described
// so that a later program can find it again. The zero value is no process.
type Detached struct {
	PID int `json:"pid"`
	// Birth tells the process from a later one with the same number.
	Birth string `json:"birth"`
	// Marker is an entry of its environment, which its descendants inherit.
	Marker string `json:"marker"`
}
