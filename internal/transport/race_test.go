//go:build race

package transport_test

// slowdown is how much less the long tests do under the race detector, which has nothing to find
// in an engine without goroutines.
const slowdown = 20
