package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
)

const (
	// leastThreads leaves out servers too small to host VMs.
	leastThreads = 32
	// A fleet has from leastCPUs to mostCPUs: 1.3 to 2 times the peak of the Huawei trace.
	leastCPUs, mostCPUs = 5000, 7700
	// nearTie is how far apart two servers' watts per vCPU at full load may be to count as alike.
	nearTie = 0.05
)

// gibPerCPU is what a class's memory is drawn from. SPEC's own machines carry only what its benchmark needs.
var gibPerCPU = []int64{2, 4, 4, 8}

// readServers reads SPECpower results as a fleet with one host for each.
func readServers(r io.Reader) ([]*eco.Class, error) {
	hosts, err := inventory.ReadFleet(r, inventory.FleetOptions{})
	if err != nil {
		return nil, err
	}
	var servers []*eco.Class
	for _, h := range hosts {
		if h.Class.Capacity().MilliCPU >= leastThreads*1000 && len(h.Class.States()[0].Watts) == 11 {
			servers = append(servers, h.Class)
		}
	}
	if len(servers) == 0 {
		return nil, errors.New("no server has 32 threads and all of w0 to w100")
	}
	return servers, nil
}

func isNearTie(seed uint64) bool { return seed%3 == 0 }

// generate returns a fleet file. A near-tie has two or three classes that are
// alike at full load; any other fleet has two to six, drawn freely.
func generate(servers []*eco.Class, seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 17))
	servers = slices.Clone(servers)
	random.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	classes := 2 + random.IntN(5)
	if isNearTie(seed) {
		first := servers[0].WattsPerCPU(0)
		servers = slices.DeleteFunc(servers, func(c *eco.Class) bool { return math.Abs(c.WattsPerCPU(0)/first-1) > nearTie })
		classes = 2 + random.IntN(2)
	}
	servers = servers[:min(classes, len(servers))]

	shares, total := make([]float64, len(servers)), 0.0
	for i := range shares {
		shares[i] = 1 + 2*random.Float64()
		total += shares[i]
	}
	fleetCPUs := leastCPUs + (mostCPUs-leastCPUs)*random.Float64()
	rows := [][]string{{"class", "count", "vcpu", "mem_gb", "w0", "w10", "w20", "w30", "w40", "w50", "w60", "w70", "w80", "w90", "w100"}}
	for i, server := range servers {
		cpus := server.Capacity().MilliCPU / 1000
		count := math.Ceil(fleetCPUs * shares[i] / total / float64(cpus))
		row := []string{"class" + strconv.Itoa(i), fmt.Sprint(count), fmt.Sprint(cpus), fmt.Sprint(cpus * gibPerCPU[random.IntN(len(gibPerCPU))])}
		for _, watts := range server.States()[0].Watts {
			row = append(row, fmt.Sprint(watts))
		}
		rows = append(rows, row)
	}
	var file bytes.Buffer
	_ = csv.NewWriter(&file).WriteAll(rows) // a buffer takes everything
	return file.Bytes()
}
