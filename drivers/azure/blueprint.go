package azure

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/crypto/ssh"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/boot"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

const (
	// ubuntuGiB is the size of the default image.
	ubuntuGiB = 30
	// imageGiB is the part of the OS disk set aside for the image, when a launch needs disk space.
	imageGiB = 64
)

// blueprint describes the VM with its disk, interface and address, all of which are deleted with it.
func (p *Provider) blueprint(ctx context.Context, spec drivers.LaunchSpec) (vm armcompute.VirtualMachine, err error) {
	sizes, err := p.sizes.Get(ctx, cloud.CatalogAge, p.fetchSizes)
	if err != nil {
		return vm, err
	}
	size, known := sizes[spec.Market]
	if !known {
		return vm, fmt.Errorf("%w: %v is not on offer", drivers.ErrInvalid, spec.Market)
	}
	script, err := boot.Script(spec, boot.Machine{
		Cloud: "azure", Arch: size.Arch, Setup: p.opts.Setup, Identity: p.opts.Identity,
		DeleteURL: p.managerURL(p.vmResource(spec.ID), url.Values{"api-version": {"2024-07-01"}}), DeleteAudience: p.manager.Audience,
	})
	if err != nil {
		return vm, err
	}
	tags := map[string]*string{}
	for key, value := range cloud.Tags(spec) {
		tags[key] = &value
	}
	vm = armcompute.VirtualMachine{
		Location: &p.scope.Region, Tags: tags,
		Identity: &armcompute.VirtualMachineIdentity{
			Type:                   new(armcompute.ResourceIdentityTypeUserAssigned),
			UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{p.opts.Identity: {}},
		},
		Properties: &armcompute.VirtualMachineProperties{
			HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(spec.Market.Type))},
			StorageProfile:  p.storage(size.Arch, spec),
			NetworkProfile:  p.network(spec.ID, tags),
			OSProfile:       p.system(spec.ID, script),
		},
	}
	if cloud.WantsGPU(spec.Resources) && p.image == nil {
		// A subscription may default to Secure Boot, which refuses unsigned GPU drivers.
		vm.Properties.SecurityProfile = &armcompute.SecurityProfile{SecurityType: new(armcompute.SecurityTypesStandard)}
	}
	if zone, zonal := strings.CutPrefix(spec.Market.Zone, p.scope.Region+"-"); zonal {
		vm.Zones = []*string{&zone}
	}
	if !spec.OnDemand {
		maxPrice := -1.0 // up to the on-demand price
		if spec.MaxPrice > 0 {
			maxPrice = max(math.Round(spec.MaxPrice*1e5), 1) / 1e5
		}
		vm.Properties.Priority = new(armcompute.VirtualMachinePriorityTypesSpot)
		vm.Properties.EvictionPolicy = new(armcompute.VirtualMachineEvictionPolicyTypesDelete)
		vm.Properties.BillingProfile = &armcompute.BillingProfile{MaxPrice: &maxPrice}
	}
	return vm, nil
}

func parseImage(text string) (*armcompute.ImageReference, error) {
	if strings.HasPrefix(text, "/") {
		return &armcompute.ImageReference{ID: &text}, nil
	}
	urn := strings.Split(text, ":")
	if len(urn) != 4 {
		return nil, fmt.Errorf("image %q is neither PUBLISHER:OFFER:SKU:VERSION nor a resource ID", text)
	}
	return &armcompute.ImageReference{Publisher: &urn[0], Offer: &urn[1], SKU: &urn[2], Version: &urn[3]}, nil
}

func defaultImage(arch string, need drivers.Resources) *armcompute.ImageReference {
	publisher, offer, sku := "Canonical", "ubuntu-24_04-lts", "server"
	if arch == "arm64" {
		sku = "server-arm64"
	} else if cloud.WantsGPU(need) {
		publisher, offer, sku = "microsoft-dsvm", "ubuntu-hpc", "2404"
	}
	return &armcompute.ImageReference{Publisher: &publisher, Offer: &offer, SKU: &sku, Version: new("latest")}
}

func (p *Provider) storage(arch string, spec drivers.LaunchSpec) *armcompute.StorageProfile {
	disk := &armcompute.OSDisk{
		CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
		ManagedDisk: &armcompute.ManagedDiskParameters{StorageAccountType: new(armcompute.StorageAccountTypesStandardSSDLRS)},
	}
	if room := cloud.RoomGiB(spec); room > 0 {
		disk.DiskSizeGB = new(int32(p.imageSize.AtLeast(imageGiB) + room))
	}
	return &armcompute.StorageProfile{ImageReference: cmp.Or(p.image, defaultImage(arch, spec.Resources)), OSDisk: disk}
}

func (p *Provider) network(name string, tags map[string]*string) *armcompute.NetworkProfile {
	withVM := new(armcompute.DeleteOptionsDelete)
	address := &armcompute.VirtualMachineNetworkInterfaceIPConfigurationProperties{Subnet: &armcompute.SubResource{ID: &p.opts.Subnet}}
	if !p.opts.NoPublicIP {
		// A Standard address lets nothing in unless a security group says so.
		address.PublicIPAddressConfiguration = &armcompute.VirtualMachinePublicIPAddressConfiguration{
			Name: &name, Tags: tags, SKU: &armcompute.PublicIPAddressSKU{Name: new(armcompute.PublicIPAddressSKUNameStandard)},
			Properties: &armcompute.VirtualMachinePublicIPAddressConfigurationProperties{
				DeleteOption: withVM, PublicIPAllocationMethod: new(armcompute.PublicIPAllocationMethodStatic),
			},
		}
	}
	return &armcompute.NetworkProfile{
		NetworkAPIVersion: new(armcompute.NetworkAPIVersion("2022-11-01")),
		NetworkInterfaceConfigurations: []*armcompute.VirtualMachineNetworkInterfaceConfiguration{{
			Name: &name, Tags: tags,
			Properties: &armcompute.VirtualMachineNetworkInterfaceConfigurationProperties{
				Primary: new(true), DeleteOption: withVM,
				IPConfigurations: []*armcompute.VirtualMachineNetworkInterfaceIPConfiguration{{Name: &name, Properties: address}},
			},
		}},
	}
}

func (p *Provider) system(name, script string) *armcompute.OSProfile {
	return &armcompute.OSProfile{
		ComputerName: &name, AdminUsername: new("tenure"), CustomData: new(base64.StdEncoding.EncodeToString([]byte(script))),
		LinuxConfiguration: &armcompute.LinuxConfiguration{
			DisablePasswordAuthentication: new(true),
			SSH: &armcompute.SSHConfiguration{PublicKeys: []*armcompute.SSHPublicKey{
				{Path: new("/home/tenure/.ssh/authorized_keys"), KeyData: &p.sshKey},
			}},
		},
	}
}

// unusableKey meets Azure's demand for a login with a key whose private half is thrown away.
func unusableKey() (string, error) {
	public, _, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), nil
}
