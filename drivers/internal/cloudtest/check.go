package cloudtest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

// Check tries a prepared account and an unprepared one. faults has, by subject,
// the verdict and part of the detail for each finding of the latter that is not ok.
func (d Driver) Check(t *testing.T, faults map[string][2]string) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	small, gpu := rig.Spec("check"), rig.Spec("check")
	gpu.Market.Type, gpu.Resources.GPUs = rig.Cloud.Types.GPU, 1
	const room = fakecloud.QuotaCPUs / 2
	assert.Empty(t, rig.faults(t, room, small))
	assert.NotContains(t, rig.faults(t, room, gpu, small), "quota", "one of the alternatives has room")
	short := rig.faults(t, room+3, small)["quota"]
	assert.Equal(t, drivers.VerdictWarning, short.Verdict)
	assert.Contains(t, short.Remedy, "raise it by 6 ")
	gpu.OnDemand = true
	assert.Equal(t, drivers.VerdictFailed, rig.faults(t, 1, gpu)["quota"].Verdict)
	stray := small
	stray.Boot.Bucket = "file:///tmp/bucket"
	assert.Contains(t, rig.faults(t, 1, stray)["settings"].Detail, "cannot reach a file:// bucket")

	found := d.Start(t, fakecloud.Options{Unprepared: true}, Settings{}).faults(t, 1, small)
	assert.Len(t, found, len(faults))
	for subject, want := range faults {
		assert.EqualValues(t, want[0], found[subject].Verdict, subject)
		assert.Contains(t, found[subject].Detail, want[1], subject)
	}
}

// faults returns the findings that are not ok, by subject.
func (r Rig) faults(t *testing.T, count int, specs ...drivers.LaunchSpec) map[string]drivers.Finding {
	faults := map[string]drivers.Finding{}
	for _, found := range r.Provider.(drivers.Checker).Check(t.Context(), specs, count) {
		if found.Verdict != drivers.VerdictOK {
			faults[found.Subject] = found
			assert.NotEmpty(t, found.Remedy, found)
		}
	}
	assert.Empty(t, r.Cloud.VMs(), "a check launches nothing")
	return faults
}
