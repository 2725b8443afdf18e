// Package bench measures whole processes: the autoscaler's loop time with each provider, the bill with each
// expander and over a day, the memory of `serve`, and the time that `why` and `savings` take in a large cluster. It
// needs the build tag e2e and prints its figures under -v, beside their targets. A test fails when its measurement is
// not valid, or when `savings` promises what its commands do not reach. It never fails because a figure misses its
// target.
package bench
