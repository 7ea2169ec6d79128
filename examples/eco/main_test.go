package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
)

type recorder map[eco.ActionKind]bool

func (r recorder) Apply(_ context.Context, action eco.Action) error {
	r[action.Kind] = true
	return nil
}

func TestShowsEveryKindOfAction(t *testing.T) {
	seen := recorder{}
	require.NoError(t, run(t.Context(), seen))
	require.Len(t, seen, 5)
}
