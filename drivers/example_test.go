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
