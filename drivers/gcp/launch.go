package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/boot"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

const (
	// imageGiB is the part of the boot disk set aside for the image.
	imageGiB = 20
	// longestRun is the most that Compute Engine takes as a run duration.
	longestRun = 120 * 24 * time.Hour
)

// hardDiskByDefault matches the series of the first two generations. At a boot
// disk's size their default, pd-standard, sustains only a few megabytes a second.
var hardDiskByDefault = regexp.MustCompile(`^(e2|n1|n2d?|t2[ad]|c2d?|m[12]|a2|g2)-`)

// Launch implements drivers.Provider. It waits for the operation, in which a lack of capacity shows.
func (p *Provider) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	instance, err := p.launch(ctx, spec)
	if p.imageSize.Learn(err) {
		instance, err = p.launch(ctx, spec)
	}
	return instance, cloud.Settle(err)
}

func (p *Provider) launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	if err := cloud.Check(spec, p.Name()); err != nil {
		return drivers.Instance{}, err
	}
	vm, err := p.blueprint(ctx, spec)
	if err != nil {
		return drivers.Instance{}, err
	}
	if err := p.writes.Wait(ctx); err != nil {
		return drivers.Instance{}, err
	}
	// The request ID covers repeats for as long as it is remembered, and the name those after.
	id := spec.Market.Zone + "/" + spec.ID
	operation, err := p.instances.Insert(ctx, &computepb.InsertInstanceRequest{
		Project: p.project, Zone: spec.Market.Zone, InstanceResource: vm,
		RequestId: new(uuid.NewSHA1(uuid.NameSpaceURL, []byte("tenure:"+p.project+"/"+id)).String()),
	})
	if status(err) == http.StatusConflict {
		return p.existing(ctx, spec)
	} else if err != nil {
		return drivers.Instance{}, classify(err)
	}
	err = cloud.Await(ctx, p.opts.RateScale, operation.Done, func() error {
		if err := p.polls.Wait(ctx); err != nil {
			return err
		}
		return operation.Poll(ctx)
	})
	if err != nil {
		return drivers.Instance{}, cloud.Unknown(err)
	}
	if operation.Proto().GetHttpErrorStatusCode() == http.StatusConflict {
		return p.existing(ctx, spec)
	} else if err := insertError(operation.Proto()); err != nil {
		return drivers.Instance{}, err
	}
	// The operation is to be trusted; a read may not show the VM yet.
	return drivers.Instance{
		ID: id, LaunchID: spec.ID, Market: spec.Market, OnDemand: spec.OnDemand, State: drivers.StatePending,
		Tags: maps.Clone(spec.Tags), LaunchedAt: parseTime(operation.Proto().GetInsertTime()),
	}, nil
}

// existing returns the VM that has taken the spec's name.
func (p *Provider) existing(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	vm, err := p.read(ctx, spec.Market.Zone, spec.ID)
	if errors.Is(err, errForeign) {
		return drivers.Instance{}, fmt.Errorf("%w: the name %s: %w", drivers.ErrInvalid, spec.ID, errForeign)
	} else if err != nil {
		return drivers.Instance{}, cloud.Unknown(err)
	}
	return p.instance(vm), nil
}

func (p *Provider) blueprint(ctx context.Context, spec drivers.LaunchSpec) (*computepb.Instance, error) {
	sizes, err := p.sizes.Get(ctx, cloud.CatalogAge, p.fetchSizes)
	if err != nil {
		return nil, err
	}
	size, known := sizes[p.market(spec.Market.Zone, spec.Market.Type)]
	if !known {
		return nil, fmt.Errorf("%w: %v is not on offer", drivers.ErrInvalid, spec.Market)
	}
	self, err := url.JoinPath(cmp.Or(p.opts.Endpoint, "https://compute.googleapis.com"),
		"compute/v1/projects", p.project, "zones", spec.Market.Zone, "instances", spec.ID)
	if err != nil {
		return nil, cloud.Wrap(drivers.ErrInvalid, err)
	}
	script, err := boot.Script(spec, boot.Machine{Cloud: "gcp", Arch: size.Arch, Setup: p.opts.Setup, DeleteURL: self})
	if err != nil {
		return nil, err
	}
	labels := cloud.Tags(spec)
	disk := &computepb.AttachedDiskInitializeParams{SourceImage: new(p.image(size.Arch, spec.Resources)), Labels: labels}
	if room := cloud.RoomGiB(spec); room > 0 || p.opts.Image == "" {
		disk.DiskSizeGb = new(p.imageSize.AtLeast(imageGiB) + room)
	}
	zone := "zones/" + spec.Market.Zone
	if hardDiskByDefault.MatchString(size.machineType) {
		disk.DiskType = new(zone + "/diskTypes/pd-balanced")
	}
	var attached []*computepb.AcceleratorConfig
	if size.attached() {
		attached = append(attached, &computepb.AcceleratorConfig{
			AcceleratorType: new(zone + "/acceleratorTypes/" + size.accelerator), AcceleratorCount: new(int32(size.GPUs)),
		})
	}
	return &computepb.Instance{
		Name: &spec.ID, Labels: labels,
		MachineType:       new(zone + "/machineTypes/" + size.machineType),
		GuestAccelerators: attached,
		Disks:             []*computepb.AttachedDisk{{Boot: new(true), AutoDelete: new(true), InitializeParams: disk}},
		NetworkInterfaces: []*computepb.NetworkInterface{p.networkInterface()},
		Scheduling:        scheduling(spec, size.accelerator != ""),
		Metadata:          &computepb.Metadata{Items: []*computepb.Items{{Key: new("startup-script"), Value: &script}}},
		ServiceAccounts:   []*computepb.ServiceAccount{{Email: &p.opts.ServiceAccount, Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}}},
	}, nil
}

func (p *Provider) image(arch string, need drivers.Resources) string {
	switch {
	case p.opts.Image != "":
		return p.opts.Image
	case cloud.WantsGPU(need):
		return "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-" + arch + "-with-nvidia-580"
	case arch == "arm64":
		return "projects/debian-cloud/global/images/family/debian-13-arm64"
	}
	return "projects/debian-cloud/global/images/family/debian-13"
}

func (p *Provider) networkInterface() *computepb.NetworkInterface {
	nic := &computepb.NetworkInterface{}
	switch {
	case p.opts.Subnet == "":
		nic.Network = new("global/networks/default")
	case strings.Contains(p.opts.Subnet, "/"):
		nic.Subnetwork = &p.opts.Subnet
	default:
		nic.Subnetwork = new("regions/" + p.region + "/subnetworks/" + p.opts.Subnet)
	}
	if !p.opts.NoPublicIP {
		nic.AccessConfigs = []*computepb.AccessConfig{{Type: new("ONE_TO_ONE_NAT")}} // ephemeral, as it names no address
	}
	return nic
}

func scheduling(spec drivers.LaunchSpec, hasGPU bool) *computepb.Scheduling {
	s := &computepb.Scheduling{ProvisioningModel: new("STANDARD"), AutomaticRestart: new(false)}
	if !spec.OnDemand {
		s.ProvisioningModel, s.InstanceTerminationAction = new("SPOT"), new("DELETE")
	}
	if !spec.OnDemand || hasGPU {
		s.OnHostMaintenance = new("TERMINATE") // neither can migrate
	}
	if spec.MaxLifetime > 0 && spec.MaxLifetime <= longestRun-boot.Grace {
		s.MaxRunDuration = &computepb.Duration{Seconds: new(int64((spec.MaxLifetime + boot.Grace).Seconds()))}
		s.InstanceTerminationAction = new("DELETE")
	}
	return s
}
