package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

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
		if j.Peek() == '[' {
			return readAWSPrices(j, c)
		}
		return readObject(j, c)
	})
}

// readObject tells the format of a document from its keys.
func readObject(j *input.JSON, c *collector) error {
	var sky ticks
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
			return sky.read(j, c)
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

func readAWSPrices(j *input.JSON, c *collector) error {
	type awsRecord struct {
		AvailabilityZone, AvailabilityZoneID, InstanceType, ProductDescription, Timestamp string
		SpotPrice                                                                         json.Number
	}
	var record awsRecord
	return j.Array(func() error {
		record = awsRecord{}
		if err := j.Decode(&record); err != nil {
			return err
		}
		when, err := input.ParseTime(record.Timestamp)
		if err != nil {
			return fmt.Errorf("bad Timestamp: %w", err)
		}
		price, err := record.SpotPrice.Float64()
		if err != nil {
			return fmt.Errorf("bad SpotPrice: %.40q is not a number", record.SpotPrice)
		}
		s, err := c.series(spot.Market{Provider: "aws", Zone: cmp.Or(record.AvailabilityZone, record.AvailabilityZoneID),
			Type: record.InstanceType, OS: record.ProductDescription})
		if err != nil {
			return err
		}
		return c.addPrice(s, when, price)
	})
}

// ticks is a SkyPilot trace: a count of instances at each tick, of which only the changes are kept.
type ticks struct {
	metadata struct {
		Gap float64 `json:"gap_seconds"`
	}
	changes []tickChange
	n       int
}

type tickChange struct {
	tick  int
	count float64
}

func (t *ticks) read(j *input.JSON, c *collector) error {
	var count *float64
	return j.Array(func() error {
		if err := j.Decode(&count); err != nil {
			return err
		}
		if count == nil {
			return errors.New("null is not a number of instances")
		}
		if t.n == 0 || t.changes[len(t.changes)-1].count != *count {
			t.changes = append(t.changes, tickChange{t.n, *count})
		}
		t.n++
		return cmp.Or(checkCount(*count), c.count())
	})
}

func (t *ticks) addTo(c *collector) error {
	if t.n == 0 {
		return nil
	}
	gap, _ := seconds(t.metadata.Gap)
	if _, err := seconds(t.metadata.Gap * float64(t.n)); err != nil || gap == 0 {
		return errors.New("metadata.gap_seconds must be positive, and the trace shorter than a century")
	}
	s, err := c.series(spot.Market{})
	if err != nil {
		return err
	}
	for _, change := range t.changes {
		s.counts.add(c.opts.Start.Add(gap*time.Duration(change.tick)), change.count)
	}
	s.end = c.opts.Start.Add(gap * time.Duration(t.n))
	return cmp.Or(checkTime(c.opts.Start), checkTime(s.end))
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
		return true, c.count() // it was never at risk, so its life says nothing of the market
	}
	start, err := input.ParseTime(vm.Insert.InsertTime)
	if err != nil {
		return true, fmt.Errorf("insert.insertTime: %w", err)
	}
	if vm.Seconds == nil {
		return true, errors.New("time_in_sec is missing")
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
