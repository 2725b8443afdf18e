package dokstest

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// SetRateLimit sets how many requests an hour and a minute the token may make. Zero turns a limit off;
// without the hourly one, no rate-limit headers are sent.
func (s *Simulator) SetRateLimit(perHour, perMinute int) {
	defer s.lock()()
	s.limiter.perHour = perHour
	s.limiter.perMinute = perMinute
}

// SpendRequests uses up n requests of the hourly limit, as another tool with the same token would have
// done a minute ago.
func (s *Simulator) SpendRequests(n int) {
	defer s.lock()()
	at := s.now.Add(-time.Minute)
	s.limiter.hour = slices.Insert(s.limiter.hour, firstAfter(s.limiter.hour, at), slices.Repeat([]time.Time{at}, n)...)
}

// limiter is a pair of sliding windows. Refused requests do not count.
type limiter struct {
	perHour, perMinute int
	hour               []time.Time // the admitted requests, oldest first
}

// admit counts a request, or refuses it. Either way it sets the rate-limit headers.
func (l *limiter) admit(now time.Time, header http.Header) *reply {
	if l.perHour == 0 && l.perMinute == 0 {
		return nil
	}
	l.hour = l.hour[firstAfter(l.hour, now.Add(-time.Hour)):]
	minute := l.hour[firstAfter(l.hour, now.Add(-time.Minute)):]

	var refusal *reply
	switch {
	case l.perHour > 0 && len(l.hour) >= l.perHour:
		refusal = fail(http.StatusTooManyRequests, "")
	case l.perMinute > 0 && len(minute) >= l.perMinute:
		refusal = fail(http.StatusTooManyRequests, "")
		refusal.retryAfter = minute[len(minute)-l.perMinute].Add(time.Minute).Sub(now)
	default:
		l.hour = append(l.hour, now)
	}
	if l.perHour > 0 {
		reset := l.hour[0].Add(time.Hour + time.Second - 1) // rounded up
		header.Set("Ratelimit-Limit", strconv.Itoa(l.perHour))
		header.Set("Ratelimit-Remaining", strconv.Itoa(max(0, l.perHour-len(l.hour))))
		header.Set("Ratelimit-Reset", strconv.FormatInt(reset.Unix(), 10))
	}
	return refusal
}

func firstAfter(sorted []time.Time, t time.Time) int {
	i, _ := slices.BinarySearchFunc(sorted, t.Add(1), time.Time.Compare)
	return i
}
