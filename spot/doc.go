// Package spot makes the decisions that running on spot instances calls for:
// how long an instance will live ([Model]), when to checkpoint
// ([CheckpointPolicy]), where to launch and when to move ([Chooser]), and when
// a deadline calls for on-demand instances ([DeadlinePolicy]).
//
// Nothing here does I/O of its own or reads a clock, so package runner, which
// runs jobs, and package backtest, which replays history, call the same code.
// Package trace reads histories from files.
//
// # Forecasts from a user's own launches
//
// This is how a Model forecasts on today's clouds, and wherever a market has less than a day of
// history.
//
//  1. Prior. The hazard per minute is 0.6 / (20 + the minutes since the last shortage), which are
//     taken as 150 if nothing says otherwise. An advertised rate (Model.Seed) is only a lower
//     bound. Where EC2 gives placement scores, they count towards the chance of a refusal.
//  2. Evidence. It uses the latest 5,000 lifetimes, with a half-life of 30 days, and the time that
//     running instances have survived. Once a launch has been refused, age is counted from the last
//     refusal or revocation, and instances that ran side by side count as one.
//  3. Related markets of the provider lend their evidence, weighted by cbr: a half each for another
//     zone of the region or size of the family, a quarter beyond.
//  4. Uncertainty. Survival is averaged over a gamma distribution of the hazard's level, so
//     checkpoints are frequent at first and thin out.
//  5. Hard limits, such as Google's 24 hours, are recognized once most instances that reach an age
//     have ended there, on three occasions.
//
// With fewer than 10 lifetimes the forecast is marked as a prior. These safe times are not adjusted
// by replay; their coverage is measured in docs/spot-results.md.
//
// # Forecasts from a history of prices or availability
//
//  1. Cases. A Model launches a hypothetical instance every 13 minutes of the history. That ends
//     when the price passes its bid or availability falls to 0, and is censored if neither has
//     happened by the time of the forecast.
//  2. Weights. Each case of the last 42 days is weighted by recency (half-lives of 1 and 12 days,
//     mixed) and by the product of cbr kernels on hour, day, time since the bid was last passed,
//     how often that happened in 24 hours, the bid against the last six hours' peak, and the bid
//     itself. ModelOptions.Similarity replaces that product. A running instance is compared with
//     launches that bid as far above the price as it now does.
//  3. Shrinkage. The weighted cases give hazards in 48 bins of age, smoothed across neighbours.
//     These are drawn towards a blend of the pooled hazards and the rule that a calm lasts in
//     proportion to its age; the pooled ones are drawn towards the prior.
//  4. Calibration. The safe times of the last 21 days are replayed. Each test launch raises the
//     risk allowed a little, and each miss lowers it from the time when it became known. This
//     changes the safe time, not the curve.
//
// Beside hypothetical cases, only the real revocations that the history did not foretell count, as
// an added risk.
package spot

import "errors"

// ErrInvalid is wrapped by every error about a bid, policy name, option, history or saved model.
var ErrInvalid = errors.New("invalid spot input")
