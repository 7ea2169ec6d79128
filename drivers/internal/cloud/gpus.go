package cloud

import (
	"slices"

	"github.com/tenure/tenure/drivers"
)

// A GPU is one of NVIDIA's data-centre cards.
type GPU struct {
	Model string
	GiB   int64
	// Google has its accelerator types in Compute Engine and GKE.
	Google []string
	// Products has its values of the node label nvidia.com/gpu.product.
	Products []string
}

// GPUs are the cards whose names are known.
var GPUs = []GPU{
	{"P4", 8, []string{"nvidia-tesla-p4"}, []string{"Tesla-P4"}},
	{"P100", 16, []string{"nvidia-tesla-p100"}, []string{"Tesla-P100-PCIE-16GB"}},
	{"V100", 16, []string{"nvidia-tesla-v100"}, []string{"Tesla-V100-SXM2-16GB", "Tesla-V100-PCIE-16GB"}},
	{"V100", 32, nil, []string{"Tesla-V100-SXM2-32GB", "Tesla-V100-PCIE-32GB"}},
	{"T4", 16, []string{"nvidia-tesla-t4"}, []string{"Tesla-T4"}},
	{"L4", 24, []string{"nvidia-l4"}, []string{"NVIDIA-L4"}},
	{"A10", 24, nil, []string{"NVIDIA-A10"}},
	{"A10G", 24, nil, []string{"NVIDIA-A10G"}},
	{"L40S", 48, nil, []string{"NVIDIA-L40S"}},
	{"A100", 40, []string{"nvidia-tesla-a100"}, []string{"NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-PCIE-40GB"}},
	{"A100", 80, []string{"nvidia-a100-80gb"}, []string{"NVIDIA-A100-SXM4-80GB", "NVIDIA-A100-80GB-PCIe"}},
	{"H100", 80, []string{"nvidia-h100-80gb", "nvidia-h100-mega-80gb"}, []string{"NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe"}},
	{"H100", 94, nil, []string{"NVIDIA-H100-NVL"}},
	{"H200", 141, []string{"nvidia-h200-141gb"}, []string{"NVIDIA-H200"}},
	{"B200", 180, []string{"nvidia-b200"}, []string{"NVIDIA-B200"}},
	{"RTX PRO 6000", 96, []string{"nvidia-rtx-pro-6000"}, nil},
}

// Suits reports whether the card is of the needed model and memory.
func (g GPU) Suits(need drivers.Resources) bool {
	card := drivers.Resources{GPUModel: g.Model, GPUMemory: g.GiB * GiB}
	return card.Covers(drivers.Resources{GPUModel: need.GPUModel, GPUMemory: need.GPUMemory})
}

// OpenDriverRuns reports whether NVIDIA's open kernel module can drive a model. It begins with Turing.
func OpenDriverRuns(model string) bool {
	return !slices.Contains([]string{"K80", "M60", "P4", "P40", "P100", "V100"}, model)
}

func withoutGPUs(size drivers.Resources) drivers.Resources {
	size.GPUs, size.GPUModel, size.GPUMemory = 0, "", 0
	return size
}

// WantsGPU reports whether a need says anything of GPUs.
func WantsGPU(need drivers.Resources) bool { return need != withoutGPUs(need) }
