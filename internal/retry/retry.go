// Package retry spaces out the attempts at something that may fail for a temporary reason. It only computes the waits
// and sleeps: the caller decides what is safe to repeat, and how often.
package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff gives waits that grow with each failure. They are random, so that callers who collided do not collide again.
type Backoff struct {
	// The first wait is between Min and twice that. No wait is longer than Max.
	Min, Max time.Duration
	// Factor is how many times as long each wait is as the one before. The default is 2.
	Factor float64
}

// Delay returns how long to wait after a failure. The first failure is number 0.
func (b Backoff) Delay(failure int) time.Duration {
	// A wait lies up to a third below or above its interval, so the longest is twice the shortest.
	waits := backoff.ExponentialBackOff{
		InitialInterval: min(b.Min*3/2, b.Max*3/4), MaxInterval: b.Max * 3 / 4, RandomizationFactor: 1.0 / 3, Multiplier: cmp.Or(b.Factor, 2),
	}
	const enough = 64 // doublings, to reach any Max
	for range min(failure, enough) {
		waits.NextBackOff()
	}
	return min(max(waits.NextBackOff(), b.Min), b.Max)
}

// Wait sleeps for the Delay after a failure.
func (b Backoff) Wait(ctx context.Context, failure int) error { return Sleep(ctx, b.Delay(failure)) }

// Sleep returns after d, or with the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
