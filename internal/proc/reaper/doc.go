// Package reaper is the process that stands between Tenure and a program, and
// the view of the program's processes that it makes possible.
//
// The reaper is the running executable started again under the name [Name]. It
// adopts the program's orphans, kills them when the program exits, and then
// serves the next: starting it costs several times as much as starting a shell.
//
// Import little here. Go initializes packages in the order of their paths, as
// far as imports allow, so os/exec or os/signal would make each reaper wait for
// every cloud SDK in the executable.
package reaper
