package drivers

import (
	"regexp"
	"strings"
)

// Resources is the size of an instance, or the least that a task needs.
type Resources struct {
	CPUs   float64 `json:"cpus,omitempty"`
	Memory int64   `json:"memory,omitempty"` // bytes
	GPUs   int     `json:"gpus,omitempty"`
	Disk   int64   `json:"disk,omitempty"` // bytes; in an offer, 0 means any size
	Arch   string  `json:"arch,omitempty"` // "amd64" or "arm64"; in a need, "" means the provider's default
	// GPUModel is a name such as "T4" or "A100". Letter case, punctuation,
	// "NVIDIA" and "Tesla" make no difference. In a need, "" means any.
	GPUModel string `json:"gpu_model,omitempty"`
	// GPUMemory is the bytes of each GPU. An offer counts the advertised gigabytes as GiB.
	GPUMemory int64 `json:"gpu_memory,omitempty"`
}

// Covers reports whether r has everything that need asks for.
func (r Resources) Covers(need Resources) bool {
	return r.CPUs >= need.CPUs && r.Memory >= need.Memory && r.GPUs >= need.GPUs && r.GPUMemory >= need.GPUMemory &&
		(r.Disk == 0 || r.Disk >= need.Disk) && (need.Arch == "" || r.Arch == need.Arch) &&
		(need.GPUModel == "" || plainModel(r.GPUModel) == plainModel(need.GPUModel))
}

var modelDecoration = regexp.MustCompile(`nvidia|tesla|[^a-z0-9]`)

func plainModel(model string) string {
	return modelDecoration.ReplaceAllString(strings.ToLower(model), "")
}
