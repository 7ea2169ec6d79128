package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// maxNumber leaves room for any price or power, and keeps sums and products of them finite.
const maxNumber = 1e12

// CheckNumbers refuses flags that hold an absurd number, or multiple such as 3x. It ignores any other text.
func CheckNumbers(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		flag := cmd.Flags().Lookup(name)
		if flag == nil {
			continue
		}
		x, _ := strconv.ParseFloat(strings.TrimRight(flag.Value.String(), "xX"), 64)
		if !(math.Abs(x) <= maxNumber) {
			return BadInput(fmt.Errorf("--%s %s is not a number up to %g", name, flag.Value, maxNumber))
		}
	}
	return nil
}
