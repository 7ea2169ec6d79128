package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
)

// amdDevice is how ROCm reaches AMD's GPUs.
const amdDevice = "/dev/kfd"

var errNoGPU = errors.New("the task needs a GPU, but the instance shows none")

// findGPU returns errNoGPU, with the reason, unless a GPU and its driver are there. Only Linux is looked at.
func findGPU(ctx context.Context) error {
	if runtime.GOOS != "linux" || exists(amdDevice) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// This also loads the driver and makes its devices.
	listing, err := exec.CommandContext(ctx, "nvidia-smi", "-L").CombinedOutput()
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*")
	missing := errors.Is(err, exec.ErrNotFound)
	switch {
	case bytes.Contains(listing, []byte("GPU 0:")), missing && len(devices) > 0:
		return nil
	case missing:
		return fmt.Errorf("%w: it has no NVIDIA or AMD driver", errNoGPU)
	}
	return fmt.Errorf("%w: nvidia-smi says %q", errNoGPU, bytes.TrimSpace(listing))
}

// gpuFlags give a container the instance's GPUs.
func gpuFlags(docker, needed bool) []string {
	_, noToolkit := exec.LookPath("nvidia-container-runtime-hook")
	switch {
	case docker && noToolkit == nil:
		return []string{"--gpus", "all"}
	case !needed:
		return nil
	case exists(amdDevice):
		return []string{"--device", amdDevice, "--device", "/dev/dri"}
	case docker:
		return []string{"--gpus", "all"} // which fails with Docker's own word on what is missing
	}
	return []string{"--device", "nvidia.com/gpu=all"}
}
