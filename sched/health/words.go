package health

import (
	"regexp"
	"strings"
)

type wordRule struct {
	words *regexp.Regexp
	level Level
}

// IPMI gives events and states no severity, only the phrases of its
// specification. The first rule that matches a phrase decides.
var wordRules = []wordRule{
	// These sound like faults, but are routine or tell of a recovery.
	{regexp.MustCompile(`deasserted|transition to ok|limit not exceeded|no (error|fault|fail)|parity check|installation failed`), OK},
	{regexp.MustCompile(`(upper [a-z-]+ (- )?going low|lower [a-z-]+ (- )?going high)`), OK},
	{regexp.MustCompile(`non-?critical|non-?fatal|predictive|redundancy (lost|degraded)|non-redundant: ?sufficient|logging limit|throttled|in critical array`), Warning},
	{regexp.MustCompile(`unrecoverable (diskette|ps/2|video)`), Warning},
	{regexp.MustCompile(`uncorrectable|non-recoverable|unrecoverable|critical|thermal trip|ierr|caterr|machine check|fatal|panic|insufficient`), Critical},
	{regexp.MustCompile(`in failed array|no (usable )?system memory|bios corruption|error during system startup`), Critical},
	// A machine often outlives one power supply, disk or fan.
	{regexp.MustCompile(`\bfault|fail|lost|out-of-range|degraded|parity|[ps]err\b|limit exceeded|config(uration)? error|bus timeout|nmi`), Warning},
	{regexp.MustCompile(`rebuild aborted|memory device disabled|mismatch|incompatib|install error|unknown (error|hang)|performance lags`), Warning},
}

// sensorRules judge the phrases that mean nothing without their sensor, as "SENSOR: PHRASE".
var sensorRules = []wordRule{
	{regexp.MustCompile(`(caterr|ierr|therm(al)?.?trip).*: state asserted$`), Critical},
	{regexp.MustCompile(`(\b|_)(fault|fail).*: state asserted$`), Warning},
	{regexp.MustCompile(`watchdog.*: (hard reset|power down|power cycle)`), Warning},
	{regexp.MustCompile(`(processor|cpu).*: disabled$|bat.*: low$`), Warning},
}

// levelOfWords returns the level of the worst of a sensor's phrases, which commas separate.
func levelOfWords(sensor, phrases string) Level {
	level := OK
	for phrase := range strings.SplitSeq(strings.ToLower(phrases), ",") {
		phrase = strings.TrimSpace(phrase)
		level = max(level, levelOfPhrase(phrase), firstMatch(sensorRules, strings.ToLower(sensor)+": "+phrase))
	}
	return level
}

func levelOfPhrase(phrase string) Level {
	switch {
	case !isCorrectedError(phrase):
		return firstMatch(wordRules, phrase)
	case strings.Contains(phrase, "logging"): // there were so many that the controller stopped logging them
		return Warning
	}
	return OK
}

func firstMatch(rules []wordRule, text string) Level {
	for _, rule := range rules {
		if rule.words.MatchString(text) {
			return rule.level
		}
	}
	return OK
}

var uncorrected = regexp.MustCompile(`(un|non-?|not )correct`)

// isCorrectedError reports whether message is of an error that matters only in numbers.
func isCorrectedError(message string) bool {
	message = strings.ToLower(message)
	return (strings.Contains(message, "correctable") || strings.Contains(message, "corrected")) && !uncorrected.MatchString(message)
}

// stateFamilies are IPMI's sets of states that exclude one another. A sensor
// often tells of a recovery by asserting a better state, and never deasserts the worse.
var stateFamilies = []*regexp.Regexp{
	regexp.MustCompile(`transition to (ok|non-critical|critical|non-recoverable)`),
	regexp.MustCompile(`transition to (running|on line|degraded)|install error`),
	regexp.MustCompile(`redundan`),
	regexp.MustCompile(`predictive failure (de)?asserted`),
	regexp.MustCompile(`state (de)?asserted`),
	regexp.MustCompile(`limit (not )?exceeded`),
	regexp.MustCompile(`performance (met|lags)`),
	regexp.MustCompile(`heartbeat`),
}

var threshold = regexp.MustCompile(`(upper|lower) [a-z-]+ (- )?going`)

// familyOf names the set of states that a phrase belongs to, or returns "". Each threshold is a set of two.
func familyOf(phrase string) string {
	phrase = strings.ToLower(phrase)
	for _, family := range stateFamilies {
		if family.MatchString(phrase) {
			return family.String()
		}
	}
	return threshold.FindString(phrase)
}
