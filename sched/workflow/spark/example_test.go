package spark_test

import (
	"fmt"
	"log"

	"github.com/tenure/tenure/sched/workflow/spark"
)

func Example() {
	profile, err := spark.ReadFile("testdata/join.log")
	if err != nil {
		log.Fatal(err)
	}
	critical, err := profile.CriticalOrder()
	if err != nil {
		log.Fatal(err)
	}
	for _, order := range [][]int{profile.FIFOOrder(), critical} {
		elapsed, err := profile.Replay(order, 2)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(order, elapsed)
	}
	// Output:
	// [0 1 2 3 5] 14s
	// [1 2 0 3 5] 10s
}
