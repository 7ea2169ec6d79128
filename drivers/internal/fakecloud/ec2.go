package fakecloud

import (
	"encoding/base64"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// The credentials of the role that an EC2 guest finds in its metadata.
const (
	// GuestKeyID is also the client ID of an Azure guest.
	GuestKeyID  = "ASIAGUEST"
	GuestSecret = "guest/secret+key"
	// GuestToken is also the access token of a guest on the other clouds.
	GuestToken = "guest-token"
)

// NewEC2 starts EC2, with the Price List API at the same URL and the Spot Instance Advisor at /advisor.
func NewEC2(tb testing.TB, opts Options) *Cloud {
	reads := rate.NewLimiter(20, 100)
	c := start(tb, &Cloud{
		Home: "us-east-1", Remote: "eu-west-1", RemoteZone: "eu-west-1a",
		Zones:         []string{"us-east-1a", "us-east-1b"},
		Types:         Types{Small: "c7i.large", Large: "m7i.2xlarge", Arm: "m8g.large", GPU: "g6.xlarge", Burstable: "t3.micro"},
		powerOffFrees: true,
		throttle:      *refusal(http.StatusServiceUnavailable, "RequestLimitExceeded", "slow down"),
		limits:        map[Op]*rate.Limiter{Launch: rate.NewLimiter(2, 5), Terminate: rate.NewLimiter(5, 50), Get: reads, List: reads, Catalog: reads},
		refuse: func(w http.ResponseWriter, f Fault) {
			w.WriteHeader(f.Status)
			if f.Op == Prices {
				fmt.Fprintf(w, `{"__type": %q}`, f.Code)
				return
			}
			fmt.Fprint(w, element("Response", element("Errors", element("Error", text("Code", f.Code), text("Message", f.Message)))))
		},
	}, opts)
	c.mux.HandleFunc("POST /{$}", c.ec2Dispatch)
	c.route("GET /jobs", Catalog, c.bucketVersioning)
	c.route("GET /advisor", Prices, c.spotAdvisor)

	const header, session = "X-aws-ec2-metadata-token", "session"
	fixed := func(body string) func(*VM, *http.Request) string {
		return func(*VM, *http.Request) string { return body }
	}
	c.mux.HandleFunc("PUT /guest/{id}/latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		const ttl = header + "-ttl-seconds"
		if r.Header.Get(ttl) == "" {
			http.Error(w, "missing "+ttl, http.StatusBadRequest)
			return
		}
		w.Header().Set(ttl, r.Header.Get(ttl))
		fmt.Fprint(w, session)
	})
	c.guest("GET", "/latest/meta-data/iam/security-credentials/{$}", header, session, func(vm *VM, _ *http.Request) string { return vm.Identity })
	c.guest("GET", "/latest/meta-data/iam/security-credentials/{role}", header, session, fixed(fmt.Sprintf(
		"{\n  \"Code\" : \"Success\",\n  \"AccessKeyId\" : %q,\n  \"SecretAccessKey\" : %q,\n  \"Token\" : %q,\n  \"Expiration\" : %q\n}",
		GuestKeyID, GuestSecret, GuestToken, time.Now().UTC().Add(6*time.Hour).Format(time.RFC3339))))
	c.guest("GET", "/latest/meta-data/spot/instance-action", header, session, func(vm *VM, _ *http.Request) string {
		return choose(vm.noticed, fmt.Sprintf(`{"action": "terminate", "time": %q}`, time.Now().UTC().Add(2*time.Minute).Format(time.RFC3339)), "")
	})
	return c
}

func (c *Cloud) ec2Dispatch(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetProducts") {
		c.serve(w, r, Prices, c.getProducts)
		return
	}
	if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetServiceQuota") {
		c.serve(w, r, Catalog, c.getServiceQuota)
		return
	}
	switch action := r.FormValue("Action"); action {
	case "RunInstances":
		c.serve(w, r, Launch, choose[handler](r.FormValue("DryRun") == "true", c.ec2DryRun, c.runInstances))
	case "DescribeInstances":
		c.serve(w, r, choose(r.Form.Has("MaxResults"), List, Get), c.describeInstances)
	case "TerminateInstances":
		c.serve(w, r, Terminate, c.terminateInstances)
	default:
		c.serve(w, r, Catalog, map[string]handler{
			"DescribeInstanceTypes": c.describeTypes, "DescribeSubnets": c.describeSubnets,
			"DescribeImages": describeImages, "DescribeSpotPriceHistory": c.describeSpotPrices, "DescribeRouteTables": c.describeRouteTables,
			"DescribeRegions": c.describeRegions, "GetSpotPlacementScores": c.placementScores,
		}[action])
	}
}

// signedRegion stands for the endpoint, of which a real region has its own.
func signedRegion(r call) string { return strings.Split(r.Header.Get("Authorization"), "/")[2] }

func element(name string, children ...string) string {
	return "<" + name + ">" + strings.Join(children, "") + "</" + name + ">"
}

func text[T any](name string, value T) string {
	return element(name, html.EscapeString(fmt.Sprint(value)))
}

func writeXML(r call, children ...string) *Fault {
	fmt.Fprint(r.w, element(r.FormValue("Action")+"Response", children...))
	return nil
}

func writePage[T any](c *Cloud, r call, name string, items []T, render func(T) string) *Fault {
	items, next := page(c, items, r.FormValue("NextToken"), 1000)
	return writeXML(r, element(name, each(items, render)...), text("nextToken", next))
}

// members lists the keys "prefix.1", "prefix.2" and so on that have the given field.
func members(form url.Values, prefix, field string) (keys []string) {
	for i := 1; form.Has(fmt.Sprint(prefix, ".", i, field)); i++ {
		keys = append(keys, fmt.Sprint(prefix, ".", i))
	}
	return keys
}

func values(form url.Values, prefix string) []string {
	return each(members(form, prefix, ""), form.Get)
}

func ec2ID(vm *VM) string { return fmt.Sprintf("i-%017s", vm.ID) }

func (c *Cloud) runInstances(r call) *Fault {
	form := r.Form
	zone := strings.TrimPrefix(form.Get("SubnetId"), "subnet-")
	userData, err := base64.StdEncoding.DecodeString(form.Get("UserData"))
	vm := &VM{
		Name: form.Get("ClientToken"), Zone: zone, Type: form.Get("InstanceType"), Image: form.Get("ImageId"),
		Identity: form.Get("IamInstanceProfile.Name"), Spot: form.Get("InstanceMarketOptions.MarketType") == "spot",
		UserData: string(userData), token: zone + form.Get("ClientToken"), request: form.Encode(), failure: r.doom,
	}
	vm.MaxPrice, _ = strconv.ParseFloat(form.Get("InstanceMarketOptions.SpotOptions.MaxPrice"), 64)
	vm.DiskGiB, _ = strconv.Atoi(form.Get("BlockDeviceMapping.1.Ebs.VolumeSize"))
	earlier := c.last(func(other *VM) bool { return other.token == vm.token })
	switch {
	case err != nil || len(userData) > 16<<10 || !slices.Contains(c.zonesIn(signedRegion(r)), zone) || c.machine(vm.Type).name == "":
		return refusal(http.StatusBadRequest, "InvalidParameterValue", "bad user data, subnet or type")
	case earlier != nil && earlier.request != vm.request:
		return refusal(http.StatusBadRequest, "IdempotentParameterMismatch", "the token was used with other arguments")
	case earlier != nil && earlier.Cause != "":
		return refusal(http.StatusBadRequest, "IdempotentInstanceTerminated", "the token's instance is gone")
	case earlier != nil:
		return writeXML(r, element("instancesSet", ec2Instance(earlier, "running")))
	case zone == c.exhausted:
		return refusal(http.StatusInternalServerError, "InsufficientInstanceCapacity", "none left")
	case vm.MaxPrice > 0 && vm.MaxPrice < c.machine(vm.Type).price():
		return refusal(http.StatusBadRequest, "SpotMaxPriceTooLow", "the bid is under the price")
	}

	tagged := map[string]map[string]string{}
	for _, specification := range members(form, "TagSpecification", ".ResourceType") {
		tags := map[string]string{}
		for _, tag := range members(form, specification+".Tag", ".Key") {
			tags[form.Get(tag+".Key")] = form.Get(tag + ".Value")
		}
		tagged[form.Get(specification+".ResourceType")] = tags
	}
	if (tagged["spot-instances-request"] != nil) && !vm.Spot {
		return refusal(http.StatusBadRequest, "InvalidParameterValue", "there is no spot request to tag")
	}
	vm.Tags = tagged["instance"]
	vm.leaksUnless(maps.Equal(tagged["volume"], vm.Tags) && maps.Equal(tagged["network-interface"], vm.Tags), "untagged volume or interface")
	vm.leaksUnless(form.Get("BlockDeviceMapping.1.Ebs.DeleteOnTermination") == "true", "root volume")
	vm.leaksUnless(form.Get("BlockDeviceMapping.2.Ebs.DeleteOnTermination") == "true", "data volume")
	vm.leaksUnless(form.Get("InstanceInitiatedShutdownBehavior") == "terminate", "stopped instance")
	vm.leaksUnless(form.Get("InstanceMarketOptions.SpotOptions.SpotInstanceType") != "persistent", "spot request")
	c.create(vm)
	vm.Billed = vm.failure == nil
	return writeXML(r, element("instancesSet", ec2Instance(vm, "pending")))
}

var stateReasons = map[Cause]string{
	Preempted: "Server.SpotInstanceTermination", Deleted: "Client.UserInitiatedShutdown",
	PoweredOff: "Client.InstanceInitiatedShutdown", Broken: "Server.InternalError",
}

func ec2Instance(vm *VM, state string) string {
	var tags []string
	for key, value := range vm.Tags {
		tags = append(tags, element("item", text("key", key), text("value", value)))
	}
	details := text("privateIpAddress", vm.privateIP()) + text("ipAddress", "192.0.2.1")
	if state == "terminated" {
		reason := stateReasons[vm.Cause]
		if vm.failure != nil {
			reason = vm.failure.Code
		}
		details = element("stateReason", text("code", reason)) + text("reason", "Service initiated ("+vm.Ended.Format(time.DateTime)+" GMT)")
	}
	return element("item", text("instanceId", ec2ID(vm)), text("instanceType", vm.Type), text("launchTime", vm.Created.Format(time.RFC3339)),
		element("placement", text("availabilityZone", vm.Zone)), choose(vm.Spot, text("instanceLifecycle", "spot"), ""),
		element("instanceState", text("name", state)), element("tagSet", tags...), details)
}

// ec2Lookup finds the one instance that a request names.
func (c *Cloud) ec2Lookup(r call) (*VM, *Fault) {
	number, wellFormed := strings.CutPrefix(r.FormValue("InstanceId.1"), "i-")
	if !wellFormed {
		return nil, refusal(http.StatusBadRequest, "InvalidInstanceID.Malformed", "no instance ID")
	} else if vm := c.byID(number); vm.seen() && c.regionOf(vm) == signedRegion(r) {
		return vm, nil
	}
	return nil, refusal(http.StatusBadRequest, "InvalidInstanceID.NotFound", "no such instance")
}

func (c *Cloud) describeInstances(r call) *Fault {
	var vms []*VM
	if r.Form.Has("InstanceId.1") {
		vm, fault := c.ec2Lookup(r)
		if r.Form.Has("MaxResults") {
			return refusal(http.StatusBadRequest, "InvalidParameterCombination", "IDs and MaxResults")
		} else if fault != nil {
			return fault
		}
		vms = []*VM{vm}
	} else {
		matches := ec2Filter(r.Form)
		vms = c.visible(func(vm *VM) bool { return c.regionOf(vm) == signedRegion(r) && matches(vm) })
	}
	return writePage(c, r, "reservationSet", vms, func(vm *VM) string {
		return element("item", element("instancesSet", ec2Instance(vm, choose(vm.Cause == "", "running", "terminated"))))
	})
}

func ec2Filter(form url.Values) func(*VM) bool {
	wanted := map[string]string{}
	for _, filter := range members(form, "Filter", ".Name") {
		wanted[form.Get(filter+".Name")] = form.Get(filter + ".Value.1")
	}
	return func(vm *VM) bool {
		for name, value := range wanted {
			key, byValue := strings.CutPrefix(name, "tag:")
			if _, hasKey := vm.Tags[value]; !choose(byValue, vm.Tags[key] == value, name == "tag-key" && hasKey) {
				return false
			}
		}
		return true
	}
}

func (c *Cloud) terminateInstances(r call) *Fault {
	vm, fault := c.ec2Lookup(r)
	if fault != nil {
		return fault
	}
	c.end(vm, Deleted)
	return writeXML(r)
}
