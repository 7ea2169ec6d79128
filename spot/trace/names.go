package trace

import (
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tenure/tenure/spot"
)

const awsRegionPattern = `[a-z]{2}(?:-gov)?-(?:north|south|east|west|central)+-\d+`

var (
	awsRegion   = regexp.MustCompile(`^` + awsRegionPattern)
	awsZone     = regexp.MustCompile(awsRegionPattern + `[a-z]`)
	awsZoneID   = regexp.MustCompile(`^[a-z]{3,5}\d+(-[a-z0-9]+)?-az\d+$`)
	extensions  = regexp.MustCompile(`(?i)(\.(csv|tsv|txt|json|gz|zst|zstd))+$`)
	datedFolder = regexp.MustCompile(`\d\d-\d\d-\d{4}$`)
)

func marketFromPath(path string) spot.Market {
	name := extensions.ReplaceAllString(filepath.Base(path), "")
	zone := awsZone.FindString(name)
	return spot.Market{Zone: zone, Type: strings.Trim(strings.Replace(name, zone, "", 1), "-_ ")}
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
	if zone = strings.ToLower(zone); awsRegion.MatchString(zone) || awsZoneID.MatchString(zone) {
		return "aws"
	}
	return ""
}

// foldMarket is equal for markets that differ only in letter case.
func foldMarket(m spot.Market) spot.Market {
	return mapMarket(m, strings.ToLower)
}

func mapMarket(m spot.Market, f func(string) string) spot.Market {
	return spot.Market{Provider: f(m.Provider), Zone: f(m.Zone), Type: f(m.Type), OS: f(m.OS)}
}
