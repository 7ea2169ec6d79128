package health

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

// redfishLists are the properties whose elements are parts or log entries.
var redfishLists = []string{"temperatures", "fans", "voltages", "powersupplies", "powercontrol", "redundancy", "members", "events", "entries"}

// maxPartDepth is how deep inside a resource its parts are looked for.
const maxPartDepth = 16

// A redfishReader reads resources one after another.
type redfishReader struct {
	Snapshot
	items int
	// morePages is true if the last collection points to another page.
	morePages bool

	links, badTimes, disabled input.Tally
}

func readRedfish(text []byte) (Records, error) {
	var r redfishReader
	j := input.NewJSON(bytes.NewReader(text))
	if err := j.Documents(func() error { return r.readResource(j) }); err != nil {
		return Records{}, err
	}
	warnings := slices.Concat(
		r.links.Warning("members that are only links, and are not judged (fetch them with $expand=.)"),
		r.badTimes.Warning("log entries whose time cannot be read, dated like the one before"),
		r.disabled.Warning("parts that report trouble but are absent or disabled, and are not judged"),
	)
	if r.morePages {
		warnings = append(warnings, "the collection is partial: its last page has a nextLink")
	}
	return Records{Snapshot: &r.Snapshot, Warnings: warnings}, nil
}

// readResource streams a resource's lists, since a log can be long.
func (r *redfishReader) readResource(j *input.JSON) error {
	own := map[string]json.RawMessage{}
	isRedfish, isPage, hasNext := false, false, false
	err := j.Object(func(name string) error {
		key := strings.ToLower(name)
		isList := slices.Contains(redfishLists, key)
		isRedfish, isPage = isRedfish || isList || strings.HasPrefix(key, "@odata."), isPage || key == "members"
		if isList {
			return r.readList(j)
		}
		var value json.RawMessage
		if err := j.Decode(&value); err != nil {
			return err
		}
		own[name], hasNext = value, hasNext || strings.HasSuffix(key, "@odata.nextlink") && len(value) > len(`null`)
		// A value of the wrong type is caught here, where its line is known.
		alone, _ := json.Marshal(map[string]json.RawMessage{name: value})
		return cmp.Or(input.NewJSON(bytes.NewReader(alone)).Decode(new(redfishItem)), r.count())
	})
	if err != nil {
		return err
	}
	if isPage {
		r.morePages = hasNext
	}
	text, _ := json.Marshal(own) // its values are valid JSON
	item, err := r.add(text)
	if err == nil && !isRedfish && item.Reading == nil {
		return errors.New("not a Redfish resource: it has no @odata property, sensors or members")
	}
	return err
}

// readList reads an array, or a collection, which is only a link unless it is expanded.
func (r *redfishReader) readList(j *input.JSON) error {
	element := func() error {
		var text json.RawMessage
		if err := j.Decode(&text); err != nil {
			return err
		}
		item, err := r.add(text)
		if item.isLink() {
			r.links.Add(0)
		}
		return cmp.Or(err, r.count())
	}
	return j.ArrayOrObject(element, func(key string) error {
		if strings.EqualFold(key, "Members") {
			return j.Array(element)
		}
		return cmp.Or(j.Skip(), r.count())
	})
}

func (r *redfishReader) count() error {
	r.items++
	if r.items > maxRecords {
		return errTooManyRecords
	}
	return nil
}

// add takes in a sensor, part or log entry, and whatever inside it reports trouble.
func (r *redfishReader) add(text json.RawMessage) (item redfishItem, err error) {
	if err := input.NewJSON(bytes.NewReader(text)).Decode(&item); err != nil {
		return item, err
	}
	if item.isEvent() {
		event, dated := item.event()
		if !dated {
			r.badTimes.Add(0)
		}
		r.Events = append(r.Events, event)
		return item, nil
	}
	sensor := item.sensor()
	if sensor.Value != nil || sensor.State != "" || sensor.Level != Unknown {
		r.Sensors = append(r.Sensors, sensor)
	}
	if item.isOff() && item.health() >= Warning {
		r.disabled.Add(0)
	}
	if !item.isOff() {
		r.addTroubledParts(text, "", 0)
	}
	return item, nil
}

// addTroubledParts searches the objects inside text, such as a system's MemorySummary or a
// controller's drives. The schemas have hundreds of such properties, so none is named.
func (r *redfishReader) addTroubledParts(text json.RawMessage, name string, depth int) {
	if depth > maxPartDepth || !bytes.Contains(text, []byte(`"Status"`)) {
		return
	}
	var list []json.RawMessage
	if json.Unmarshal(text, &list) == nil {
		for _, element := range list {
			r.addTroubledParts(element, name, depth+1)
		}
		return
	}
	var properties map[string]json.RawMessage
	if json.Unmarshal(text, &properties) != nil {
		return
	}
	if depth > 0 {
		var item redfishItem
		_ = json.Unmarshal(text, &item) // a vendor's object may use these names for other types, and the rest is still read
		if item.isOff() {
			return
		}
		sensor := item.sensor()
		sensor.Name = cmp.Or(sensor.Name, name)
		if level, _ := sensor.judge(); level >= Warning {
			r.Sensors = append(r.Sensors, sensor)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		r.addTroubledParts(properties[key], key, depth+1)
	}
}
