package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

// readJSON reads one document or several, as appending pages to a file leaves them.
func readJSON(text io.Reader, c *collector) error {
	j := input.NewJSON(text)
	return j.Documents(func() error {
		if err := c.countOther(); err != nil {
			return err
		}
		c.morePages = false
		if j.Peek() == '[' {
			return readAWSPrices(j, c)
		}
		return readObject(j, c)
	})
}

// readObject tells the format of a document from its keys.
func readObject(j *input.JSON, c *collector) error {
	var sky skyTrace
	var version int
	known := false
	err := j.Object(func(key string) error {
		if err := c.countOther(); err != nil {
			return err
		}
		wasKnown := known
		known = true
		switch strings.ToLower(key) {
		case "spotpricehistory":
			return readAWSPrices(j, c)
		case "metadata":
			return j.Decode(&sky.metadata)
		case "data":
			return sky.counts.read(j, c, checkCount)
		case "prices":
			known = wasKnown
			return sky.prices.read(j, c, checkPrice)
		case "nexttoken":
			var token string
			err := j.Decode(&token)
			known, c.morePages = wasKnown, token != ""
			return err
		case "format":
			return readVersion(j, &version)
		case "histories":
			return readStored(j, c, version)
		case "spot_advisor", "instance_types":
			return errors.New("this is the Spot Advisor feed, which holds rates and no history")
		}
		isVM, err := readGoogleVM(j, c)
		known = wasKnown || isVM
		return err
	})
	if err != nil {
		return err
	}
	if !known {
		return errors.New("not a known kind of trace: expected the key SpotPriceHistory, data or histories, or VMs with instance_data")
	}
	return sky.addTo(c)
}

// readGoogleVM reads the next value, and keeps it if it is the record of a preemptible VM.
func readGoogleVM(j *input.JSON, c *collector) (isVM bool, err error) {
	var raw json.RawMessage
	if err := j.Decode(&raw); err != nil || raw[0] != '{' {
		return false, err
	}
	var vm struct {
		Instance *struct {
			Zone        string
			MachineType string `json:"machine_type"`
			Preemptible string
		} `json:"instance_data"`
		Seconds   *float64 `json:"time_in_sec"`
		Insert    struct{ InsertTime string }
		Preempted *struct{} `json:"compute.instances.preempted"`
	}
	if err := json.Unmarshal(raw, &vm); vm.Instance == nil || err != nil {
		return false, err
	}
	if !strings.EqualFold(vm.Instance.Preemptible, "true") && vm.Preempted == nil {
		c.notAtRisk.Add(0) // so its life says nothing of the market
		return true, c.count()
	}
	start, err := input.ParseTime(vm.Insert.InsertTime)
	if err != nil {
		return true, fmt.Errorf("insert.insertTime: %w", err)
	}
	if vm.Seconds == nil {
		c.untimed.Add(0)
		return true, c.count()
	}
	length, err := seconds(*vm.Seconds)
	if err != nil {
		return true, fmt.Errorf("time_in_sec: %w", err)
	}
	s, err := c.series(spot.Market{Provider: "gcp", Zone: vm.Instance.Zone, Type: vm.Instance.MachineType})
	if err != nil {
		return true, err
	}
	return true, c.addLifetime(s, spot.Lifetime{Start: start, Duration: length, Revoked: vm.Preempted != nil})
}
