package protocol_test

import (
	"fmt"
	"log"

	"github.com/tenure/tenure/protocol"
)

// A web server that keeps serving pages, read-only, when it loses its database.
func Example() {
	web := &protocol.Protocol{
		Initial: "absent",
		States: []protocol.State{
			{Name: "absent"},
			{Name: "serving", Requires: []string{"host", "dependency"}, Offers: []string{"pages", "orders"}},
			{Name: "read-only", Requires: []string{"host"}, Offers: []string{"pages"}},
		},
		Operations: []protocol.Operation{
			{Name: "deploy", From: "absent", To: "serving", Cost: 30},
			{Name: "reconnect", From: "read-only", To: "serving", Cost: 2},
		},
		Faults: []protocol.Fault{{From: "serving", To: "read-only"}},
	}
	var b protocol.Builder
	b.Node("web").Protocol(web).HostedOn("vm").DependsOn("db")
	b.Node("vm")
	b.Node("db")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}

	for _, failed := range []string{"db", "vm"} {
		settled, err := topology.Settle(protocol.Configuration{protocol.All: protocol.Started, failed: protocol.Failed})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("without %s, web is %s\n", failed, settled["web"])
	}
	// Output:
	// without db, web is read-only
	// without vm, web is crashed
}
