package cloud

import (
	"regexp"
	"strconv"
	"sync/atomic"

	"github.com/tenure/tenure/drivers"
)

// Room for a container image, packed and unpacked. Those with CUDA are far larger.
const (
	containerGiB    = 8
	gpuContainerGiB = 40
)

// RoomGiB is what a launch needs of its root disk beyond the machine image.
func RoomGiB(spec drivers.LaunchSpec) int64 {
	room := (spec.Resources.Disk + GiB - 1) / GiB
	switch {
	case spec.Boot.Image == "":
		return room
	case spec.Resources.GPUs > 0:
		return room + gpuContainerGiB
	}
	return room + containerGiB
}

// An ImageSize learns how large a machine image is from the cloud's refusal of
// a smaller disk, which takes no permission to read the image. The zero value is ready.
type ImageSize struct{ gib atomic.Int64 }

var diskUnderImage = regexp.MustCompile(`smaller than the (?:image size \(|size of the corresponding disk in the VM image: )(\d+) GB`)

// AtLeast returns the size in GiB, given the one to assume.
func (s *ImageSize) AtLeast(assumed int64) int64 { return max(assumed, s.gib.Load()) }

// Learn reports whether a launch's error has told the size, so that the launch is worth repeating.
func (s *ImageSize) Learn(err error) bool {
	if err == nil {
		return false
	}
	match := diskUnderImage.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	gib, _ := strconv.ParseInt(match[1], 10, 64)
	s.gib.Store(gib)
	return true
}
