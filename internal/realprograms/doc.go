// Package realprograms has only tests. They run programs that know nothing of
// Tenure through revocations without notice, and compare the results with those
// of undisturbed runs. Most take minutes, so they run only with the flag
// -programs, as root. The script .ci/programs installs what they need and runs them.
package realprograms
