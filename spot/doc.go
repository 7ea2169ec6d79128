// Package spot makes the decisions that running on spot instances calls for:
// how long an instance will live ([Model]), when to checkpoint
// ([CheckpointPolicy]), where to launch and when to move ([Chooser]), and when
// a deadline calls for on-demand instances ([DeadlinePolicy]).
//
// Nothing here does I/O of its own or reads a clock, so package runner, which
// runs jobs, and package backtest, which replays history, call the same code.
// Package trace reads histories from files.
package spot

import "errors"

// ErrInvalid is wrapped by every error about a bid, policy name, option, history or saved model.
var ErrInvalid = errors.New("invalid spot input")
