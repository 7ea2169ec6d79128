package cloud

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/time/rate"

	"github.com/tenure/tenure/drivers"
)

func TestPacerAfterAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer, cloud := NewPacer(5, 2, 1), rate.NewLimiter(2, 5)
		pacer.queue.SetLimit(rate.Inf) // every turn is overdue
		var requests sync.WaitGroup
		for range 50 {
			requests.Go(func() {
				assert.NoError(t, pacer.Wait(t.Context()))
				assert.True(t, cloud.Allow())
			})
		}
		requests.Wait()
	})
}

func TestPacerRefusesATurnPastTheDeadline(t *testing.T) {
	pacer := NewPacer(1, 1e-6, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	assert.NoError(t, pacer.Wait(ctx))
	assert.ErrorIs(t, pacer.Wait(ctx), drivers.ErrThrottled)
}
