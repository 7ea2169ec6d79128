// Package zones reads the names of the clouds' zones.
package zones

import "strings"

// Region returns the region of a zone: us-east-1 for us-east-1a, europe-west1
// for europe-west1-c, eastus for eastus-2 and use1 for use1-az4. Any other name is its own region.
func Region(zone string) string {
	dash := strings.LastIndexByte(zone, '-')
	if dash < 0 {
		return zone
	}
	switch last := zone[dash+1:]; {
	case len(last) == 1 || strings.HasPrefix(last, "az"):
		return zone[:dash]
	case len(last) == 2 && last[0] <= '9' && last[1] >= 'a':
		return zone[:len(zone)-1]
	}
	return zone
}
