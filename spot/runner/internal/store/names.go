package store

import (
	"context"
	"slices"

	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// A Name stands for the latest job that has it.
type Name struct {
	Name   string `json:"name"`
	Job    string `json:"job"`
	Serial int    `json:"serial"`
}

type serial struct {
	Next int `json:"next"`
}

var (
	// Names are stored under the name.
	Names   = record.Table[Name]{Kind: "name"}
	serials = record.Table[serial]{Kind: "serial"}
)

// AllNames returns the names in the order of their jobs, oldest first.
func AllNames(ctx context.Context, r record.Reader) ([]*Name, error) {
	names, err := Names.Intact(ctx, r, core.StateScope)
	slices.SortFunc(names, func(a, b *Name) int { return a.Serial - b.Serial })
	return names, err
}

// Register gives a new job the next serial number, and its name.
func Register(ctx context.Context, r record.Reader, b *record.Batch, request *core.Request) error {
	last, err := serials.Get(ctx, r, core.StateScope, core.Singleton)
	if last != nil {
		request.Serial = last.Next
	}
	register(b, request)
	return err
}

func register(b *record.Batch, request *core.Request) {
	serials.Put(b, core.StateScope, core.Singleton, &serial{request.Serial + 1})
	Names.Put(b, core.StateScope, request.Name, &Name{request.Name, request.ID, request.Serial})
}
