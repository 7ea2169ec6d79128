// Package finding words the outcomes of checks that are made before a launch.
package finding

import (
	"strings"

	"github.com/tenure/tenure/drivers"
)

// OK is a check that has passed.
func OK(subject, detail string) drivers.Finding {
	return drivers.Finding{Subject: subject, Verdict: drivers.VerdictOK, Detail: detail}
}

// Warning is about what would cost time or money.
func Warning(subject, detail, remedy string) drivers.Finding {
	return drivers.Finding{Subject: subject, Verdict: drivers.VerdictWarning, Detail: oneLine(detail), Remedy: remedy}
}

// Failed is about what would stop a job.
func Failed(subject, detail, remedy string) drivers.Finding {
	return drivers.Finding{Subject: subject, Verdict: drivers.VerdictFailed, Detail: oneLine(detail), Remedy: remedy}
}

// Unchecked is a check that could not be made, which a job does not need the permission for.
func Unchecked(subject string, err error, permission string) drivers.Finding {
	return Warning(subject, "not checked: "+err.Error(), "the check needs "+permission+"; a job does not")
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
