// Package jobtest has what tests of whole jobs share: a program whose output
// shows any step that was lost or repeated, and a bucket that fails on demand.
package jobtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Chain is a shell program for checkpoint mode "request". It appends $STEPS
// links of a pseudo-random chain to the output file "chain", pausing $PAUSE
// seconds after each. The chain starts from the task's index plus the last link
// of every task that it needs. It writes the file "early" once, at its third step.
const Chain = `set -e
n=0 link=$TENURE_TASK_INDEX
for input in inputs/*/last; do
	if [ -f "$input" ]; then link=$((link + $(cat "$input"))); fi
done
if [ -f "$TENURE_CHECKPOINT_DIR/state" ]; then read -r n link < "$TENURE_CHECKPOINT_DIR/state"; fi
echo "resuming at step $n"
while [ "$n" -lt "$STEPS" ]; do
	n=$((n + 1)) link=$(((link * 48271 + 1) % 2147483647))
	echo "$link" >> "$TENURE_OUTPUT_DIR/chain"
	if [ "$n" = 3 ]; then echo "$link" > "$TENURE_OUTPUT_DIR/early"; fi
	sleep "$PAUSE"
	if [ -e "$TENURE_CHECKPOINT_REQUEST" ]; then
		echo "$n $link" > "$TENURE_CHECKPOINT_DIR/state"
		rm "$TENURE_CHECKPOINT_REQUEST"
	fi
done
echo "$link" > "$TENURE_OUTPUT_DIR/last"
`

// CheckChain fails unless dir holds what an undisturbed Chain writes from seed, and returns the last link.
func CheckChain(tb testing.TB, dir string, seed, steps int) int {
	tb.Helper()
	var chain strings.Builder
	want, link := map[string]string{}, seed
	for n := 1; n <= steps; n++ {
		link = (link*48271 + 1) % 2147483647
		fmt.Fprintln(&chain, link)
		if n == 3 {
			want["early"] = fmt.Sprintln(link)
		}
	}
	want["chain"], want["last"] = chain.String(), fmt.Sprintln(link)
	for name, text := range want {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != text {
			tb.Fatalf("%s in %s: error %v, got\n%s\nwant\n%s", name, dir, err, got, text)
		}
	}
	return link
}
