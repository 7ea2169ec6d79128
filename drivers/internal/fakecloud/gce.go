package fakecloud

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// NewGCE starts Compute Engine and the billing catalog, for the project "demo".
func NewGCE(tb testing.TB, opts Options) *Cloud {
	group := func() *rate.Limiter { return rate.NewLimiter(20, 100) }
	writes, lists := group(), group()
	c := start(tb, &Cloud{
		Home: "us-central1", Remote: "europe-west1", RemoteZone: "europe-west1-b",
		Zones:    []string{"us-central1-a", "us-central1-b"},
		Types:    Types{Small: "n2d-highcpu-2", Large: "c2-standard-8", Arm: "t2a-standard-2", GPU: "g2-standard-4", Burstable: "e2-micro"},
		throttle: *refusal(http.StatusForbidden, "rateLimitExceeded", "slow down"),
		limits:   map[Op]*rate.Limiter{Launch: writes, Terminate: writes, List: lists, Events: lists, Get: group(), Poll: group()},
		refuse: func(w http.ResponseWriter, f Fault) {
			writeJSON(w, f.Status, object{"error": object{"code": f.Status, "message": cmp.Or(f.Message, http.StatusText(f.Status)), "errors": []object{{"reason": f.Code, "message": f.Message}}}})
		},
	}, opts)
	const project = "/compute/v1/projects/demo"
	const zone = project + "/zones/{zone}"
	c.route("POST "+zone+"/instances", Launch, c.gceInsert)
	c.route("GET "+zone+"/instances", List, c.gceList)
	c.route("GET "+zone+"/instances/{name}", Get, c.gceGet)
	c.route("DELETE "+zone+"/instances/{name}", Terminate, c.gceDelete)
	c.route("GET "+zone+"/operations", Events, c.gceOperations)
	c.route("GET "+zone+"/operations/{name}", Poll, func(r call) *Fault {
		return writeJSON(r.w, http.StatusOK, gceInsertion(c.pollOperation(r.PathValue("name"))))
	})
	c.route("GET "+zone+"/machineTypes", Catalog, c.gceMachineTypes)
	c.route("GET "+zone+"/acceleratorTypes", Catalog, c.gceAccelerators)
	c.answer("GET "+project+"/regions", object{"items": []object{{"name": c.Home}, {"name": c.Remote}}})
	c.route("GET "+project+"/regions/{region}", Catalog, func(r call) *Fault {
		return writeJSON(r.w, http.StatusOK, object{"zones": each(c.zonesIn(r.PathValue("region")), gceZone), "quotas": c.gceQuotas()})
	})
	c.serveGCEAccount(project)
	c.route("POST "+project+"/regions/{region}/advice/capacityHistory", Catalog, c.gceHistory)
	c.route("GET /v1/services/6F81-5844-456A/skus", Prices, c.gceSKUs)

	c.guest("GET", "/computeMetadata/v1/instance/preempted", "Metadata-Flavor", "Google", func(vm *VM, _ *http.Request) string {
		return choose(vm.noticed, "TRUE", "FALSE")
	})
	c.guest("GET", "/computeMetadata/v1/instance/service-accounts/default/token", "Metadata-Flavor", "Google", func(vm *VM, _ *http.Request) string {
		return choose(vm.Identity == "", "", `{"access_token":"`+GuestToken+`","expires_in":3599,"token_type":"Bearer"}`)
	})
	return c
}

func gceZone(zone string) string {
	return "https://compute.invalid/compute/v1/projects/demo/zones/" + zone
}

func gceLink(vm *VM) string { return gceZone(vm.Zone) + "/instances/" + vm.Name }

func gcePage[T any](c *Cloud, r call, items []T, render func(T) object) *Fault {
	items, next := page(c, items, r.FormValue("pageToken"), 500)
	return writeJSON(r.w, http.StatusOK, object{"items": each(items, render), "nextPageToken": next})
}

var uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (c *Cloud) gceInsert(r call) *Fault {
	vm, err := gceDecode(r)
	if err != nil || !uuidForm.MatchString(vm.token) || c.machine(vm.Type).name == "" {
		return refusal(http.StatusBadRequest, "invalid", fmt.Sprint("bad body, request ID or type: ", err))
	}
	if c.diskUnderImage(vm) {
		return refusal(http.StatusBadRequest, "invalid", fmt.Sprintf("Requested disk size cannot be smaller than the image size (%d GB)", c.opts.ImageGiB))
	}
	if i := slices.IndexFunc(c.operations, func(o *operation) bool { return o.vm.token == vm.token }); i >= 0 {
		return writeJSON(r.w, http.StatusOK, gceInsertion(c.operations[i]))
	}
	if c.gceNamed(vm.Zone, vm.Name) != nil {
		return refusal(http.StatusConflict, "alreadyExists", "the name is taken")
	}
	if vm.Zone == c.exhausted {
		vm.failure = refusal(http.StatusServiceUnavailable, "ZONE_RESOURCE_POOL_EXHAUSTED", "none left")
	}
	c.create(vm)
	vm.Billed = vm.failure == nil
	return writeJSON(r.w, http.StatusOK, gceInsertion(c.beginOperation(vm)))
}

func gceDecode(r call) (*VM, error) {
	var body struct {
		Name, MachineType string
		Labels            map[string]string
		Metadata          struct{ Items []struct{ Key, Value string } }
		GuestAccelerators []struct {
			AcceleratorType  string
			AcceleratorCount int
		}
		ServiceAccounts []struct{ Email string }
		Scheduling      struct {
			ProvisioningModel, InstanceTerminationAction string
			MaxRunDuration                               struct {
				Seconds int64 `json:",string"`
			}
		}
		Disks [1]struct {
			AutoDelete       bool
			InitializeParams struct {
				SourceImage, DiskType string
				DiskSizeGb            int `json:",string"`
				Labels                map[string]string
			}
		}
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	disk := body.Disks[0].InitializeParams
	vm := &VM{
		Name: body.Name, Zone: r.PathValue("zone"), Type: path.Base(body.MachineType), Image: disk.SourceImage, DiskGiB: disk.DiskSizeGb,
		Spot: body.Scheduling.ProvisioningModel == "SPOT", RunLimit: time.Duration(body.Scheduling.MaxRunDuration.Seconds) * time.Second,
		Tags: body.Labels, token: r.FormValue("requestId"), failure: r.doom,
	}
	for _, item := range body.Metadata.Items {
		vm.UserData = choose(item.Key == "startup-script", item.Value, vm.UserData)
	}
	vm.DiskType = path.Base(cmp.Or(disk.DiskType, "pd-standard"))
	for _, accelerator := range body.GuestAccelerators {
		vm.Attached, vm.AttachedCount = accelerator.AcceleratorType, accelerator.AcceleratorCount
	}
	for _, account := range body.ServiceAccounts {
		vm.Identity = account.Email
	}
	vm.leaksUnless(body.Disks[0].AutoDelete, "boot disk")
	vm.leaksUnless(maps.Equal(disk.Labels, vm.Tags), "unlabelled disk")
	vm.leaksUnless(!vm.Spot && vm.RunLimit == 0 || body.Scheduling.InstanceTerminationAction == "DELETE", "stopped VM")
	return vm, err
}

func gceOperation(vm *VM, kind string, at time.Time) object {
	return object{"name": kind + vm.ID, "operationType": kind, "status": "DONE", "targetId": vm.ID, "targetLink": gceLink(vm), "insertTime": at}
}

func gceInsertion(o *operation) object {
	reply := gceOperation(o.vm, "insert", o.vm.Created)
	reply["name"] = o.name
	if !o.done() {
		reply["status"] = "RUNNING"
	} else if f := o.vm.failure; f != nil {
		reply["httpErrorStatusCode"], reply["httpErrorMessage"] = f.Status, http.StatusText(f.Status)
		reply["error"] = object{"errors": []object{{"code": f.Code, "message": f.Message}}}
	}
	return reply
}

var gceEvents = map[Cause]string{
	Preempted: "compute.instances.preempted", Deleted: "delete", PoweredOff: "compute.instances.guestTerminate", Broken: "compute.instances.hostError",
}

func (c *Cloud) gceOperations(r call) *Fault {
	pattern, ok := strings.CutPrefix(r.FormValue("filter"), "targetLink eq ")
	link, err := regexp.Compile("^(?:" + pattern + ")$")
	if !ok || err != nil {
		return refusal(http.StatusBadRequest, "invalid", "bad filter")
	}
	var found []object
	for _, o := range c.operations {
		if o.vm.Zone == r.PathValue("zone") && link.MatchString(gceLink(o.vm)) {
			found = append(found, gceInsertion(o))
			for _, e := range o.vm.events {
				found = append(found, gceOperation(o.vm, gceEvents[e.cause], e.at))
			}
		}
	}
	return gcePage(c, r, found, func(o object) object { return o })
}

func (c *Cloud) gceNamed(zone, name string) *VM {
	return c.last(func(vm *VM) bool { return vm.Billed && vm.Zone == zone && vm.Name == name })
}

func gceInstance(vm *VM) object {
	return object{
		"id": vm.ID, "name": vm.Name, "zone": gceZone(vm.Zone), "machineType": gceZone(vm.Zone) + "/machineTypes/" + vm.Type,
		"labels": vm.Tags, "creationTimestamp": vm.Created, "status": choose(vm.Cause == "", "RUNNING", "TERMINATED"),
		"guestAccelerators": choose(vm.Attached != "", []object{{"acceleratorType": vm.Attached, "acceleratorCount": vm.AttachedCount}}, nil),
		"scheduling":        object{"provisioningModel": choose(vm.Spot, "SPOT", "STANDARD")},
		"networkInterfaces": []object{{"networkIP": vm.privateIP(), "accessConfigs": []object{{"natIP": "192.0.2.1"}}}},
		"metadata":          object{"items": []object{{"key": "startup-script", "value": vm.UserData}}},
	}
}

func (c *Cloud) gceGet(r call) *Fault {
	if vm := c.gceNamed(r.PathValue("zone"), r.PathValue("name")); vm.seen() {
		return writeJSON(r.w, http.StatusOK, gceInstance(vm))
	}
	return refusal(http.StatusNotFound, "notFound", "no such instance")
}

var labelTest = regexp.MustCompile(`\(labels\.([\w-]+)(?::\*| = "([\w-]+)")\) ?`)

func (c *Cloud) gceList(r call) *Fault {
	if labelTest.ReplaceAllString(r.FormValue("filter"), "") != "" {
		return refusal(http.StatusBadRequest, "invalid", "bad filter")
	}
	tests := labelTest.FindAllStringSubmatch(r.FormValue("filter"), -1)
	return gcePage(c, r, c.visible(func(vm *VM) bool {
		return vm.Billed && vm.Zone == r.PathValue("zone") && !slices.ContainsFunc(tests, func(test []string) bool {
			value, has := vm.Tags[test[1]]
			return !has || test[2] != "" && test[2] != value
		})
	}), gceInstance)
}

func (c *Cloud) gceDelete(r call) *Fault {
	vm := c.gceNamed(r.PathValue("zone"), r.PathValue("name"))
	if vm == nil {
		return refusal(http.StatusNotFound, "notFound", "no such instance")
	}
	if sent := r.Header.Get("Authorization"); sent != "" && sent != "Bearer "+GuestToken {
		return refusal(http.StatusUnauthorized, "authError", "bad token")
	}
	c.end(vm, Deleted)
	return writeJSON(r.w, http.StatusOK, gceOperation(vm, "delete", time.Now()))
}
