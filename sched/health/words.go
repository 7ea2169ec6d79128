package health

import (
	"regexp"
	"strings"
)

// IPMI gives events and states no severity, only the phrases of its
// specification. The first rule that matches a phrase decides.
var wordRules = []struct {
	words *regexp.Regexp
	level Level
}{
	{regexp.MustCompile(`deasserted|transition to ok|limit not exceeded|no (error|fault|fail)`), OK},
	{regexp.MustCompile(`non-critical|predictive|redundancy (lost|degraded)|non-redundant: ?sufficient|logging limit|throttled`), Warning},
	{regexp.MustCompile(`uncorrectable|non-recoverable|critical|thermal trip|ierr|machine check|fatal|panic|insufficient`), Critical},
	// A machine often outlives one power supply, disk or fan.
	{regexp.MustCompile(`\bfault|fail|lost|out-of-range|degraded|parity|[ps]err\b|limit exceeded|config(uration)? error|bus timeout|nmi`), Warning},
}

// levelOfWords returns the level of the worst of some phrases separated by commas.
func levelOfWords(text string) Level {
	level := OK
	for phrase := range strings.SplitSeq(strings.ToLower(text), ",") {
		for _, rule := range wordRules {
			if rule.words.MatchString(phrase) {
				level = max(level, rule.level)
				break
			}
		}
	}
	return level
}

// isCorrectedError reports whether message is of an error that matters only in numbers.
func isCorrectedError(message string) bool {
	message = strings.ToLower(message)
	return strings.Contains(message, "correctable") && !strings.Contains(message, "uncorrectable")
}
