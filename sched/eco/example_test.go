package eco_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

func Example() {
	class, err := eco.NewClass("rack", eco.Resources{MilliCPU: 16_000, Memory: 64 * eco.GiB},
		eco.PState{MHz: 2400, Speed: 1, Watts: []float64{90, 200}},
		eco.PState{MHz: 1200, Speed: 0.5, Watts: []float64{90, 122}})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := eco.NewPool([]eco.Host{{Name: "left", Class: class}, {Name: "right", Class: class}}, eco.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range []string{"web", "db", "cache"} {
		placed, err := pool.Place(time.Now(), eco.VM{ID: id, Needs: eco.Resources{MilliCPU: 6000, Memory: 8 * eco.GiB}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s on %s (%s, +%.1f W)\n", id, placed.Host, placed.Method, placed.AddedWatts)
	}
	// Output:
	// web on left (woken, +114.0 W)
	// db on left (raised, +58.5 W)
	// cache on right (woken, +114.0 W)
}
