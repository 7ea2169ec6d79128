package zones

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRegion(t *testing.T) {
	for zone, region := range map[string]string{
		"us-east-1a": "us-east-1", "europe-west1-c": "europe-west1", "eastus-2": "eastus", "use1-az4": "use1", "eastus": "eastus", "rack-north": "rack-north", "": "",
	} {
		require.Equal(t, region, Region(zone))
	}
}
