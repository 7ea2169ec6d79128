// Tenure runs work on cheap, unreliable compute and finishes it anyway.
// It is a thin layer over the library; "tenure --help" lists its commands.
package main

import (
	"os"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
