package eco

// GiB is the number of bytes in a gibibyte.
const GiB = 1 << 30

// maxAmount bounds any resource of a host or VM, so that one host's sums cannot overflow.
const maxAmount = 1 << 56

// maxMilliCPU is lower because CPU is also summed over whole fleets.
const maxMilliCPU = 1e9

// Resources are what a host has or a VM needs. They are whole numbers, so that
// placing and releasing never drifts.
type Resources struct {
	// MilliCPU is in thousandths of a hardware thread at top frequency.
	MilliCPU int64 `json:"milli_cpu"`
	// Memory and Disk are in bytes.
	Memory int64 `json:"memory"`
	Disk   int64 `json:"disk"`
	// Bandwidth is in bits per second.
	Bandwidth int64 `json:"bandwidth"`
}

// Add returns r + o.
func (r Resources) Add(o Resources) Resources {
	return Resources{r.MilliCPU + o.MilliCPU, r.Memory + o.Memory, r.Disk + o.Disk, r.Bandwidth + o.Bandwidth}
}

// Sub returns r - o.
func (r Resources) Sub(o Resources) Resources {
	return Resources{r.MilliCPU - o.MilliCPU, r.Memory - o.Memory, r.Disk - o.Disk, r.Bandwidth - o.Bandwidth}
}

// Covers reports whether r has at least as much of everything as need.
func (r Resources) Covers(need Resources) bool {
	return r.MilliCPU >= need.MilliCPU && r.Memory >= need.Memory && r.Disk >= need.Disk && r.Bandwidth >= need.Bandwidth
}

func (r Resources) max(o Resources) Resources {
	return Resources{max(r.MilliCPU, o.MilliCPU), max(r.Memory, o.Memory), max(r.Disk, o.Disk), max(r.Bandwidth, o.Bandwidth)}
}

func (r Resources) valid() bool {
	return r.Covers(Resources{MilliCPU: 1}) && Resources{maxMilliCPU, maxAmount, maxAmount, maxAmount}.Covers(r)
}

func cpus(milliCPU int64) float64 { return float64(milliCPU) / 1000 }
