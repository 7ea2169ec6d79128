package cloud

import (
	"context"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
)

const (
	hoursPerMonth = 730

	// The three object stores charge much the same for a request.
	writePrice, readPrice = 0.005 / 1000, 0.0004 / 1000
	// At the default poll, orders and heartbeats are each read every 5 s, and a heartbeat is written every 15 s.
	pollingPrice = 2*720*readPrice + 240*writePrice
	// A GiB of checkpoint is 256 objects.
	packingPrice = 256 * writePrice

	// nearPrice is what all three charge between regions within North America, or within Europe.
	nearPrice = 0.02
)

// A Tariff has a cloud's list prices, in US dollars, for what is billed beside an
// instance. They are those of its cheapest regions, and so give only estimates.
type Tariff struct {
	DiskPerGiBMonth, AddressPerHour float64
	// These are per GiB: between North America and Europe, between any other regions, and out of the cloud.
	Transatlantic, Far, Internet float64
	// NorthAmerica and Europe match the names of regions.
	NorthAmerica, Europe *regexp.Regexp
}

// OtherPrice is a drivers.Offer's.
func (t Tariff) OtherPrice(diskGiB int64, publicAddress bool) float64 {
	price := float64(diskGiB)*t.DiskPerGiBMonth/hoursPerMonth + pollingPrice
	if publicAddress {
		price += t.AddressPerHour
	}
	return price
}

// Where a bucket can be, other than in one of the cloud's regions.
const (
	Unlocated = ""
	Outside   = "outside"
)

// TransferPrice is a drivers.Offer's, for an instance in a region and a bucket in a place.
func (t Tariff) TransferPrice(region, place string) float64 {
	both := func(area *regexp.Regexp) bool { return area.MatchString(region) && area.MatchString(place) }
	western := func(name string) bool { return t.NorthAmerica.MatchString(name) || t.Europe.MatchString(name) }
	switch {
	case place == Unlocated || place == region:
		return packingPrice
	case place == Outside:
		return packingPrice + t.Internet
	case both(t.NorthAmerica) || both(t.Europe):
		return packingPrice + nearPrice
	case western(region) && western(place):
		return packingPrice + t.Transatlantic
	}
	return packingPrice + t.Far
}

// A BucketLocator finds out where a job's bucket is, and remembers it.
type BucketLocator struct {
	// URL is the bucket's, and Scheme that of the cloud's own buckets.
	URL, Scheme string
	// Find asks the cloud for the region of one of its own buckets.
	Find   func(context.Context, *url.URL) (string, error)
	Logger *slog.Logger

	found string
	cache Cache[string]
}

// Place returns a region, Outside or Unlocated. After a failure it waits some minutes before it asks again.
func (l *BucketLocator) Place(ctx context.Context) string {
	u, err := url.Parse(l.URL)
	if err != nil || u.Scheme == "" || u.Scheme == "file" {
		return Unlocated
	} else if u.Scheme != l.Scheme {
		return Outside
	}
	place, _ := l.cache.Get(ctx, PriceAge, func(ctx context.Context) (string, error) {
		if l.found != Unlocated {
			return l.found, nil
		}
		region, err := l.Find(ctx, u)
		if err != nil {
			Logger(l.Logger).Warn("the bucket's region is unknown, so transfer between regions counts as free", "error", err)
			return Unlocated, ctx.Err()
		}
		l.found = strings.ToLower(region)
		return l.found, nil
	})
	return place
}
