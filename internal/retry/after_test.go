package retry

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// With time.After in its place, this crashes the race detector.
func TestWaitsThatAreOverTakeNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var waiters sync.WaitGroup
		for i := range 8 {
			waiters.Go(func() {
				for range 20000 {
					<-After(-time.Duration(i))
				}
			})
		}
		waiters.Wait()
		require.Zero(t, time.Since(began))
		require.Equal(t, began.Add(time.Second), <-After(time.Second))
	})
}
