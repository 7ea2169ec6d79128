package trace

import (
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/tenure/tenure/spot"
)

const awsRegionPattern = `[a-z]{2}(?:-gov)?-(?:north|south|east|west|central)+-\d+`

var (
	awsRegion = regexp.MustCompile(`^` + awsRegionPattern)
	// anyZone matches us-east-1a, the Local Zone us-west-2-lax-1a, the ID use1-az4, and Google's us-central1-a.
	anyZone     = regexp.MustCompile(awsRegionPattern + `(?:-[a-z]{3}-\d)?[a-z]|[a-z]{3,5}\d+-az\d+|[a-z]+-(?:north|south|east|west|central)+\d+-[a-z]`)
	awsZoneID   = regexp.MustCompile(`^[a-z]{3,5}\d+(-[a-z0-9]+)*-(az|wlz)\d+$`)
	extensions  = regexp.MustCompile(`(?i)(\.(csv|tsv|txt|json|gz|zst|zstd))+$`)
	datedFolder = regexp.MustCompile(`\d\d-\d\d-\d{4}$`)
)

func marketFromPath(path string) spot.Market {
	name := extensions.ReplaceAllString(filepath.Base(path), "")
	zone := anyZone.FindString(name)
	kind := strings.Trim(strings.Replace(name, zone, "", 1), "-_ ")
	if folder := filepath.Base(filepath.Dir(path)); zone == "" && anyZone.FindString(folder) == folder {
		zone = folder
	}
	return spot.Market{Zone: zone, Type: kind}
}

// zoneIn names a zone so that it differs from those of other regions. Azure's
// zones are 1, 2 and 3 in every region, and some tables give only a zone's letter.
func zoneIn(region, zone string) string {
	switch {
	case zone == "":
		return region
	case region == "" || strings.Contains(zone, "-") || strings.HasPrefix(strings.ToLower(zone), strings.ToLower(region)):
		return zone
	case len(zone) == 1 && awsRegion.MatchString(strings.ToLower(region)):
		return region + zone
	}
	return region + "-" + zone
}

var directions = strings.NewReplacer("north", "n", "south", "s", "east", "e", "west", "w", "central", "c", "gov", "g", "-", "")

// regionCode returns how the IDs of a region's zones begin, given the region, a zone's
// name or its ID: use1 for us-east-1, us-east-1a and use1-az4. It returns "" for anything else.
func regionCode(zone string) string {
	if awsZoneID.MatchString(zone) {
		code, _, _ := strings.Cut(zone, "-")
		return code
	}
	return directions.Replace(awsRegion.FindString(zone))
}

// startFromPath returns the zero time unless the file's folder is dated as SkyPilot's are.
func startFromPath(path string) time.Time {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	start, _ := time.Parse("01-02-2006", datedFolder.FindString(filepath.Dir(path)))
	return start
}

// providerOf names the cloud whose zones are spelt like zone, if that tells.
func providerOf(zone string) string {
	zone = strings.ToLower(zone)
	if awsRegion.MatchString(zone) || awsZoneID.MatchString(zone) {
		return "aws"
	}
	return ""
}

// foldMarket is equal for markets that differ only in letter case.
func foldMarket(m spot.Market) spot.Market {
	return mapMarket(m, strings.ToLower)
}

// asUTF8 takes a name that is not UTF-8 to be Latin-1, as older spreadsheets write. JSON could not store it otherwise.
func asUTF8(name string) string {
	if !utf8.ValidString(name) {
		name, _ = charmap.ISO8859_1.NewDecoder().String(name) // every byte is a character
	}
	return name
}

func mapMarket(m spot.Market, f func(string) string) spot.Market {
	return spot.Market{Provider: f(m.Provider), Zone: f(m.Zone), Type: f(m.Type), OS: f(m.OS)}
}
