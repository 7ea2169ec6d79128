//go:build unix

package drivers_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/local"
)

func ExampleOpen() {
	ctx := context.Background()
	provider, err := drivers.Open(ctx, "local://?price=0.25&on_demand=1", drivers.OpenOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if closer, ok := provider.(io.Closer); ok {
		defer closer.Close()
	}
	offers, err := provider.Offers(ctx, drivers.Resources{CPUs: 1})
	if err != nil {
		log.Fatal(err)
	}
	for _, offer := range offers {
		fmt.Println(offer.Market, offer.SpotPrice, offer.OnDemandPrice)
	}
	// Output: local/process 0.25 1
}

// logged wraps a Provider.
type logged struct{ drivers.Provider }

func (l logged) Unwrap() drivers.Provider { return l.Provider }

func (l logged) Terminate(ctx context.Context, id string) error {
	log.Println("terminating", id)
	return l.Provider.Terminate(ctx, id)
}

func ExampleAs() {
	provider, err := drivers.Open(context.Background(), "local://?speed=60", drivers.OpenOptions{})
	if err != nil {
		log.Fatal(err)
	}
	provider = logged{provider}
	if closer, ok := drivers.As[io.Closer](provider); ok {
		defer closer.Close()
	}
	if simulator, ok := drivers.As[drivers.Simulator](provider); ok {
		fmt.Println(simulator.Speed())
	}
	// Output: 60
}
