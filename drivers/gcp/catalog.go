package gcp

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
)

type size struct {
	drivers.Resources
	machineType string
	accelerator string // such as "nvidia-tesla-t4"
}

type catalog map[spot.Market]size

// gpuSeparator joins a machine type and its attached GPUs in a market's type, as in "n1-standard-4+t4x1".
const gpuSeparator = "+"

var takesGPUs = regexp.MustCompile(`^n1-(standard|highmem|highcpu)-`)

// attachable has, for each number of a GPU that an N1 can take, the most vCPUs that go with it.
var attachable = map[string]map[int]float64{
	"nvidia-tesla-t4":   {1: 48, 2: 48, 4: 96},
	"nvidia-tesla-p4":   {1: 24, 2: 48, 4: 96},
	"nvidia-tesla-p100": {1: 16, 2: 32, 4: 64},
	"nvidia-tesla-v100": {1: 12, 2: 24, 4: 48, 8: 96},
}

// attached reports whether the GPUs must be asked for, as opposed to coming with the machine type.
func (s size) attached() bool { return s.GPUs > 0 && takesGPUs.MatchString(s.machineType) }

func (s size) marketType() string {
	if !s.attached() {
		return s.machineType
	}
	return fmt.Sprintf("%s%s%sx%d", s.machineType, gpuSeparator, strings.ToLower(s.GPUModel), s.GPUs)
}

func marketType(vm *computepb.Instance) string {
	s := size{machineType: path.Base(vm.GetMachineType())}
	for _, accelerator := range vm.GetGuestAccelerators() {
		s = s.with(path.Base(accelerator.GetAcceleratorType()), int(accelerator.GetAcceleratorCount()))
	}
	return s.marketType()
}

func (s size) with(accelerator string, count int) size {
	s.accelerator, s.GPUs, s.GPUModel = accelerator, count, strings.ToUpper(strings.TrimPrefix(accelerator, "nvidia-"))
	for _, gpu := range cloud.GPUs {
		if slices.Contains(gpu.Google, accelerator) {
			s.GPUModel, s.GPUMemory = gpu.Model, gpu.GiB*cloud.GiB
		}
	}
	return s
}

// variants lists the size as it is, and with each set of GPUs that can be attached to it.
func (s size) variants(accelerators []string) []size {
	variants := []size{s}
	for _, accelerator := range accelerators {
		for count, mostCPUs := range attachable[accelerator] {
			if takesGPUs.MatchString(s.machineType) && s.CPUs <= mostCPUs {
				variants = append(variants, s.with(accelerator, count))
			}
		}
	}
	return variants
}

func (p *Provider) fetchZones(ctx context.Context) (zones []string, err error) {
	region, err := p.regions.Get(ctx, &computepb.GetRegionRequest{Project: p.project, Region: p.region})
	for _, link := range region.GetZones() {
		zones = append(zones, path.Base(link))
	}
	return zones, classify(err)
}

func (p *Provider) fetchSizes(ctx context.Context) (catalog, error) {
	zones, err := p.zones.Get(ctx, cloud.CatalogAge, p.fetchZones)
	if err != nil {
		return nil, err
	}
	sizes := catalog{}
	for _, zone := range zones {
		accelerators, err := p.fetchAccelerators(ctx, zone)
		if err != nil && !errors.Is(err, drivers.ErrInvalid) { // only attached GPUs need that permission
			return nil, err
		}
		for kind, err := range p.machineTypes.List(ctx, &computepb.ListMachineTypesRequest{Project: p.project, Zone: zone}).All() {
			if err != nil {
				return nil, classify(err)
			}
			// The sum of rates is wrong for shared cores, and leaves out local SSDs.
			if kind.GetIsSharedCpu() || kind.GetDeprecated() != nil {
				continue
			}
			ordinary := kind.GetBundledLocalSsds() == nil
			for _, s := range sizeOf(kind).variants(accelerators) {
				if p.selection.AllowsType(s.machineType, ordinary) || p.selection.AllowsType(s.marketType(), ordinary) {
					sizes[p.market(zone, s.marketType())] = s
				}
			}
		}
	}
	return sizes, nil
}

func (p *Provider) fetchAccelerators(ctx context.Context, zone string) (names []string, err error) {
	for kind, err := range p.accelerators.List(ctx, &computepb.ListAcceleratorTypesRequest{Project: p.project, Zone: zone}).All() {
		if err != nil {
			return nil, classify(err)
		}
		if kind.GetDeprecated() == nil {
			names = append(names, kind.GetName())
		}
	}
	return names, nil
}

func sizeOf(kind *computepb.MachineType) size {
	s := size{machineType: kind.GetName()}
	s.CPUs, s.Memory, s.Arch = float64(kind.GetGuestCpus()), int64(kind.GetMemoryMb())<<20, "amd64"
	if kind.GetArchitecture() == "ARM64" {
		s.Arch = "arm64"
	}
	for _, accelerator := range kind.GetAccelerators() {
		s = s.with(accelerator.GetGuestAcceleratorType(), s.GPUs+int(accelerator.GetGuestAcceleratorCount()))
	}
	return s
}
