// Package mono is the time that protocol engines run on. It has no clock: a driver supplies
// each instant, from the system or from a simulation.
package mono

import (
	"math"
	"time"
)

// Time is an instant, in nanoseconds from a start that the driver chooses.
type Time int64

// Never is the deadline of something that is not waiting for any time.
const Never Time = math.MaxInt64

// Add returns the instant d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns how long after u the instant t is.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }
