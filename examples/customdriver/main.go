// Customdriver is a Provider written outside Tenure, using only its exported
// API. pool.go is the driver and pool_test.go runs it through drivertest. This
// program registers it for "lab://" URLs and lends out two workstations.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/drivers"
)

func init() {
	drivers.Register("lab", func(_ context.Context, u *url.URL, opts drivers.OpenOptions) (drivers.Provider, error) {
		hosts := u.Query().Get("hosts")
		if hosts == "" || len(u.Query()) > 1 {
			return nil, fmt.Errorf("%w: the URL's form is lab://?hosts=A,B", drivers.ErrInvalid)
		}
		size := drivers.Resources{CPUs: 8, Memory: 32 << 30, Arch: "amd64"}
		return Pool{File: filepath.Join(opts.Dir, "loans.json"), Hosts: strings.Split(hosts, ","), Size: size}, os.MkdirAll(opts.Dir, 0o700)
	})
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tenure-lab-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	provider, err := drivers.Open(ctx, "lab://?hosts=ws1,ws2", drivers.OpenOptions{Dir: dir})
	if err != nil {
		return err
	}
	for _, id := range []string{"first", "first", "second", "third"} {
		instance, err := provider.Launch(ctx, drivers.LaunchSpec{ID: id, Market: market})
		if errors.Is(err, drivers.ErrNoCapacity) {
			fmt.Println(id, "must wait:", err)
		} else if err != nil {
			return err
		} else {
			fmt.Println(id, "has", instance.Addresses[0])
		}
	}
	return nil
}
