// Package bench measures whole processes: the autoscaler's loop time with each provider, the bill with each
// expander, and the memory of `serve`. It needs the build tag e2e and prints its figures under -v. A test
// fails when its measurement is not valid, never because of a figure.
package bench
