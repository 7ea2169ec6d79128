package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

const (
	maxAdvisorBytes = 32 << 20
	advisorPeriod   = 30 * 24 * time.Hour
)

// bandFractions are the middles of the advisor's bands: under 5%, 5-10%, 10-15%
// and 15-20% a month. The last band, over 20%, has no middle and counts as 30%.
var bandFractions = [...]float64{0.025, 0.075, 0.125, 0.175, 0.30}

// An Advisor holds the interruption rates of the AWS Spot Instance Advisor.
type Advisor struct {
	fractions map[spot.Market]float64 // in lower case, with a region's code for the zone
}

// ReadAdvisor reads the advisor's feed, spot-advisor-data.json, of at most 32 MiB.
func ReadAdvisor(r io.Reader) (*Advisor, error) {
	text, err := input.Text(r, maxAdvisorBytes)
	if err != nil {
		return nil, err
	}
	a := &Advisor{fractions: map[spot.Market]float64{}}
	j := input.NewJSON(text)
	err = j.Documents(func() error {
		return j.Object(func(key string) error {
			if !strings.EqualFold(key, "spot_advisor") {
				return j.Skip()
			}
			return j.Object(func(region string) error {
				return j.Object(func(system string) error {
					return j.Object(func(kind string) error {
						return a.readBand(j, spot.Market{Zone: region, Type: kind, OS: system})
					})
				})
			})
		})
	})
	if err != nil {
		return nil, err
	}
	if len(a.fractions) == 0 {
		return nil, errors.New("line 1: not the Spot Advisor feed: no rates under spot_advisor")
	}
	return a, nil
}

// ReadAdvisorFile is [ReadAdvisor] on a file.
func ReadAdvisorFile(path string) (*Advisor, error) { return input.File(path, ReadAdvisor) }

func (a *Advisor) readBand(j *input.JSON, m spot.Market) error {
	entry := struct{ R int }{R: -1}
	if err := j.Decode(&entry); err != nil {
		return err
	}
	if entry.R < 0 || entry.R >= len(bandFractions) {
		return fmt.Errorf("%.80s: r must be from 0 to %d", m, len(bandFractions)-1)
	}
	m = foldMarket(m)
	m.Zone = cmp.Or(regionCode(m.Zone), m.Zone)
	a.fractions[m] = bandFractions[entry.R]
	return nil
}

// Rate returns the monthly rate published for the market's region, type and
// operating system, which is Linux unless it is Windows. The zone may be a zone's
// name or ID, or a region. Without such a rate it returns the zero value and false.
//
// The feed has only bands, which count as 2.5%, 7.5%, 12.5%, 17.5% and, for "over 20%", 30%.
func (a *Advisor) Rate(m spot.Market) (spot.InterruptionRate, bool) {
	m = foldMarket(m)
	key := spot.Market{Zone: regionCode(m.Zone), Type: m.Type, OS: "linux"}
	if strings.Contains(m.OS, "windows") {
		key.OS = "windows"
	}
	fraction, ok := a.fractions[key]
	if !ok {
		return spot.InterruptionRate{}, false
	}
	return spot.InterruptionRate{Fraction: fraction, Per: advisorPeriod}, true
}
