package azure

import (
	"regexp"
	"slices"

	"github.com/tenure/tenure/drivers/internal/cloud"
)

// The catalog counts a size's GPUs and says no more; its name tells the rest. The first match counts.
var gpuSeries = []struct {
	name  *regexp.Regexp
	model string
	gib   float64
	// wholeAt is the number of vCPUs below which a size has only its share of one GPU.
	wholeAt float64
}{
	{regexp.MustCompile(`_T4_`), "T4", 16, 1},
	{regexp.MustCompile(`_ND96asr_(A100_)?v4`), "A100", 40, 1},
	{regexp.MustCompile(`_A100_`), "A100", 80, 1},
	{regexp.MustCompile(`_NC\w+_H100_`), "H100", 94, 1},
	{regexp.MustCompile(`_H100_`), "H100", 80, 1},
	{regexp.MustCompile(`_H200_`), "H200", 141, 1},
	{regexp.MustCompile(`_A10_`), "A10", 24, 36},
	{regexp.MustCompile(`_NC\d+r?s_v3`), "V100", 16, 1},
	{regexp.MustCompile(`_ND40rs_v2`), "V100", 32, 1},
	{regexp.MustCompile(`_MI300X_`), "MI300X", 192, 1},
}

func gpuOf(vmSize string, cpus float64) (model string, memory int64) {
	for _, series := range gpuSeries {
		if series.name.MatchString(vmSize) {
			return series.model, int64(series.gib * cloud.GiB * min(cpus, series.wholeAt) / series.wholeAt)
		}
	}
	return "", 0
}

// drivenByHPCImage is false for the A10, which needs the GRID driver, and for the V100 and AMD's, which have other images.
func drivenByHPCImage(model string) bool {
	return slices.Contains([]string{"T4", "A100", "H100", "H200"}, model)
}
