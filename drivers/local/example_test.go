//go:build unix

package local_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
)

// The same provider as "local://?mtbf=2h&speed=3600", ready for runner.Options.Providers.
func ExampleNew() {
	provider, err := local.New(local.Options{MTBF: 2 * time.Hour, Speed: 3600})
	if err != nil {
		log.Fatal(err)
	}
	defer provider.Close()
	offers, err := provider.Offers(context.Background(), drivers.Resources{})
	if err != nil {
		log.Fatal(err)
	}
	for _, offer := range offers {
		fmt.Printf("%v costs %.2f, or %.2f on demand\n", offer.Market, offer.SpotPrice, offer.OnDemandPrice)
	}
	// Output: local/process costs 0.10, or 0.30 on demand
}
