package doks

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// shortWait is the longest 429 that a call sits out.
	shortWait = 10 * time.Second
	// blindWait follows a 429 that names no time.
	blindWait = 5 * time.Second
	// No limit of DigitalOcean's lasts longer, so a later time is a fault.
	longestWait = time.Hour
)

// RateLimit is what the API last said about the token's request allowance. Limit is 0 until it has.
type RateLimit struct {
	Limit, Remaining int
	// Reset is when the oldest request stops counting.
	Reset time.Time
	// BlockedUntil is the end of the wait that the API asked for. Nothing is sent before it.
	BlockedUntil time.Time
}

// Low reports whether less than a tenth is left, which should be kept for writes.
func (r RateLimit) Low() bool { return r.Remaining*10 < r.Limit }

type rateLimitTracker struct {
	mu        sync.Mutex
	rateLimit RateLimit
}

func (t *rateLimitTracker) get() RateLimit {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rateLimit
}

func (t *rateLimitTracker) record(response *http.Response) {
	now := time.Now()
	header := response.Header
	// The API's times are read against its own clock, which may differ from ours.
	serverNow, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		serverNow = now
	}
	local := func(at time.Time) time.Time { return now.Add(min(at.Sub(serverNow), longestWait)) }

	var retryAt, resetAt time.Time
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		retryAt = now.Add(min(time.Duration(seconds)*time.Second, longestWait))
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		retryAt = local(at)
	}
	if epoch, err := strconv.ParseInt(header.Get("Ratelimit-Reset"), 10, 64); err == nil {
		resetAt = local(time.Unix(epoch, 0))
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	limit, limitErr := strconv.Atoi(header.Get("Ratelimit-Limit"))
	remaining, remainingErr := strconv.Atoi(header.Get("Ratelimit-Remaining"))
	// Retry-After marks the per-minute limit, whose "0 remaining" says nothing about the hour.
	if limitErr == nil && remainingErr == nil && retryAt.IsZero() {
		t.rateLimit.Limit = limit
		t.rateLimit.Remaining = remaining
		t.rateLimit.Reset = resetAt
	}
	if response.StatusCode == http.StatusTooManyRequests && retryAt.IsZero() {
		retryAt = resetAt
		if !retryAt.After(now) {
			retryAt = now.Add(blindWait)
		}
	}
	if response.StatusCode >= http.StatusBadRequest && retryAt.After(t.rateLimit.BlockedUntil) {
		t.rateLimit.BlockedUntil = retryAt
	}
}

// admit returns once a request may be sent. Only a read waits: a write that waited
// would act on an old read, so its caller must start over.
func (t *rateLimitTracker) admit(ctx context.Context, mayWait bool) *Error {
	until := t.get().BlockedUntil
	wait := time.Until(until)
	if wait <= 0 {
		return nil
	}
	deadline, bounded := ctx.Deadline()
	if mayWait && wait <= shortWait && (!bounded || until.Before(deadline)) && Sleep(ctx, wait) == nil {
		return nil
	}
	return errorf(RateLimited, "DigitalOcean's API asked for no requests until %s (rate limit); "+
		"if this recurs, give the autoscaler a token of its own", until.UTC().Format(time.RFC3339))
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
