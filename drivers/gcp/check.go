package gcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/internal/finding"
)

// Check implements drivers.Checker. It does not look at what the VMs' service account may do.
func (p *Provider) Check(ctx context.Context, specs []drivers.LaunchSpec, count int) []drivers.Finding {
	vm, err := p.blueprint(ctx, specs[0])
	if err != nil {
		return []drivers.Finding{finding.Failed("settings", err.Error(), "correct the provider's or the bucket's URL")}
	}
	disk := vm.GetDisks()[0].GetInitializeParams()
	return append([]drivers.Finding{
		p.checkImage(ctx, disk.GetSourceImage()), p.checkPermissions(ctx), p.checkServiceAccount(ctx),
		p.checkQuota(ctx, specs, count, disk.GetDiskSizeGb()), p.checkNetwork(ctx, vm.GetNetworkInterfaces()[0]),
	}, p.checkBucket(ctx, specs[0].Boot.Bucket)...)
}

type permissionList struct {
	Permissions []string `json:"permissions"`
}

// call gets JSON from a Google API, or posts the body if there is one. The few reads of a check do without a client each.
func call[Reply any](ctx context.Context, p *Provider, api, resource string, body *permissionList) (reply Reply, err error) {
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body) // strings cannot fail
	}
	endpoint := strings.TrimSuffix(cmp.Or(p.opts.Endpoint, "https://"+api+".googleapis.com"), "/")
	request, err := http.NewRequestWithContext(ctx, method, endpoint+resource, bytes.NewReader(text))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.http.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if err := googleapi.CheckResponse(response); err != nil {
		return reply, err
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// computePath completes a link as a request may write it: a URL, or a path with or without the project.
func (p *Provider) computePath(link string) string {
	if _, rest, found := strings.Cut(link, "projects/"); found {
		return "/compute/v1/projects/" + rest
	}
	return "/compute/v1/projects/" + p.project + "/" + link
}

func (p *Provider) checkImage(ctx context.Context, link string) drivers.Finding {
	image, err := call[struct{ Name string }](ctx, p, "compute", p.computePath(link), nil)
	switch {
	case status(err) == http.StatusNotFound:
		return finding.Failed("image", "there is no "+link, "set image= to a path such as projects/P/global/images/family/F")
	case err != nil:
		return finding.Unchecked("image", err, "compute.images.get")
	}
	return finding.OK("image", image.Name)
}

var neededPermissions = []string{
	"compute.instances.create", "compute.instances.setLabels", "compute.instances.setMetadata", "compute.instances.setServiceAccount",
	"compute.instances.get", "compute.instances.list", "compute.instances.delete",
	"compute.disks.create", "compute.disks.setLabels", "compute.zoneOperations.get", "compute.zoneOperations.list",
}

func (p *Provider) checkPermissions(ctx context.Context) drivers.Finding {
	held, err := call[permissionList](ctx, p, "cloudresourcemanager", "/v1/projects/"+p.project+":testIamPermissions", &permissionList{neededPermissions})
	if err != nil {
		return finding.Unchecked("permissions", err, "the API cloudresourcemanager.googleapis.com")
	}
	missing := slices.DeleteFunc(slices.Clone(neededPermissions), func(name string) bool { return slices.Contains(held.Permissions, name) })
	if len(missing) > 0 {
		return finding.Failed("permissions", "missing "+strings.Join(missing, ", "), "grant them on the project, as roles/compute.instanceAdmin.v1 does")
	}
	return finding.OK("permissions", "VMs may be made, followed and deleted")
}

func (p *Provider) checkServiceAccount(ctx context.Context) drivers.Finding {
	account := p.opts.ServiceAccount
	held, err := call[permissionList](ctx, p, "iam", "/v1/projects/-/serviceAccounts/"+account+":testIamPermissions", &permissionList{[]string{"iam.serviceAccounts.actAs"}})
	switch {
	case status(err) == http.StatusNotFound || err == nil && len(held.Permissions) == 0:
		return finding.Failed("identity", account+" is missing, or not yours to use", "make it as in docs/provider-gcp.md, and take roles/iam.serviceAccountUser on it")
	case err != nil:
		return finding.Unchecked("identity", err, "the API iam.googleapis.com")
	}
	return finding.OK("identity", account)
}

type quotaList struct {
	Quotas []struct {
		Metric       string
		Limit, Usage float64
	}
}

func (p *Provider) checkQuota(ctx context.Context, specs []drivers.LaunchSpec, count int, diskGiB int64) drivers.Finding {
	sizes, sizesErr := p.sizes.Get(ctx, cloud.CatalogAge, p.fetchSizes)
	region, regionErr := call[quotaList](ctx, p, "compute", p.computePath("regions/"+p.region), nil)
	project, projectErr := call[quotaList](ctx, p, "compute", "/compute/v1/projects/"+p.project, nil)
	if err := cmp.Or(sizesErr, regionErr, projectErr); err != nil {
		return finding.Unchecked("quota", err, "compute.projects.get")
	}
	limits, free := map[string]float64{}, map[string]float64{}
	for _, q := range slices.Concat(project.Quotas, region.Quotas) {
		limits[q.Metric], free[q.Metric] = q.Limit, q.Limit-q.Usage
	}
	return cloud.CheckQuotas(specs, count, "under IAM & Admin, Quotas", func(spec drivers.LaunchSpec) (quotas []cloud.Quota) {
		add := func(metric, forSpot string, each float64) {
			if !spec.OnDemand && limits[forSpot] > 0 { // until that is granted, spot uses the standard one
				metric = forSpot
			}
			if limit, listed := limits[metric]; listed && limit >= 0 {
				quotas = append(quotas, cloud.Quota{Name: metric, Free: free[metric], Each: each})
			}
		}
		s := sizes[spec.Market]
		series, _, _ := strings.Cut(strings.ToUpper(s.machineType), "-")
		cpus := series + "_CPUS"
		if series == "N1" || series == "E2" {
			cpus = "CPUS"
		}
		add(cpus, "PREEMPTIBLE_CPUS", s.CPUs)
		add("CPUS_ALL_REGIONS", "", s.CPUs)
		gpus := strings.ToUpper(strings.ReplaceAll(gpuPart(s.accelerator), "-", "_")) + "_GPUS"
		add(gpus, "PREEMPTIBLE_"+gpus, float64(s.GPUs))
		add("GPUS_ALL_REGIONS", "", float64(s.GPUs))
		if hardDiskByDefault.MatchString(s.machineType) {
			add("SSD_TOTAL_GB", "", float64(diskGiB))
		}
		if !p.opts.NoPublicIP {
			add("IN_USE_ADDRESSES", "", 1)
		}
		return quotas
	})
}

func (p *Provider) checkNetwork(ctx context.Context, nic *computepb.NetworkInterface) drivers.Finding {
	link := cmp.Or(nic.GetSubnetwork(), "regions/"+p.region+"/subnetworks/default")
	subnet, err := call[struct{ PrivateIPGoogleAccess bool }](ctx, p, "compute", p.computePath(link), nil)
	switch {
	case status(err) == http.StatusNotFound:
		return finding.Failed("network", "there is no "+link, "set subnet= to one in "+p.region)
	case err != nil:
		return finding.Unchecked("network", err, "compute.subnetworks.get")
	case p.opts.NoPublicIP && !subnet.PrivateIPGoogleAccess:
		return finding.Warning("network", "without a public address or Private Google Access, only Cloud NAT can lead to the bucket",
			"gcloud compute networks subnets update "+path.Base(link)+" --region "+p.region+" --enable-private-ip-google-access")
	}
	return finding.OK("network", link)
}

func (p *Provider) checkBucket(ctx context.Context, bucketURL string) []drivers.Finding {
	u, err := url.Parse(bucketURL)
	if err != nil || u.Scheme != "gs" {
		return nil
	}
	bucket, err := call[struct {
		Location         string
		Versioning       struct{ Enabled bool }
		SoftDeletePolicy struct {
			RetentionDurationSeconds int64 `json:",string"`
		}
	}](ctx, p, "storage", "/storage/v1/b/"+u.Host, nil)
	if err != nil {
		return []drivers.Finding{finding.Unchecked("bucket", err, "storage.buckets.get")}
	}
	var costly []drivers.Finding
	update := "gcloud storage buckets update gs://" + u.Host
	if !strings.EqualFold(bucket.Location, p.region) {
		costly = append(costly, finding.Warning("bucket", "it is in "+bucket.Location+", so every checkpoint pays for transfer", "use one in "+p.region))
	}
	if bucket.SoftDeletePolicy.RetentionDurationSeconds > 0 {
		costly = append(costly, finding.Warning("bucket", "soft delete bills every deleted checkpoint for days", update+" --clear-soft-delete"))
	}
	if bucket.Versioning.Enabled {
		costly = append(costly, finding.Warning("bucket", "versioning keeps every deleted checkpoint, and bills it", update+" --no-versioning"))
	}
	return cloud.CheckBucket(costly)
}
