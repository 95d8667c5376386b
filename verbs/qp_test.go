package verbs_test

import (
	"math"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

func TestRNRTimerFollowsTheSpecification(t *testing.T) {
	// IBA volume 1, table 45, in milliseconds.
	table := [32]float64{
		655.36, 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12, 0.16, 0.24, 0.32, 0.48, 0.64, 0.96, 1.28, 1.92,
		2.56, 3.84, 5.12, 7.68, 10.24, 15.36, 20.48, 30.72, 40.96, 61.44, 81.92, 122.88, 163.84, 245.76, 327.68, 491.52,
	}
	for code, ms := range table {
		if got, want := verbs.RNRTimer(code).Duration(), time.Duration(math.Round(ms*1e6)); got != want {
			t.Errorf("code %d is %v, want %v", code, got, want)
		}
	}
}

func TestAckTimeout(t *testing.T) {
	for code, want := range map[verbs.AckTimeout]time.Duration{0: 0, 1: 8192, 14: 67108864, 31: 8796093022208} {
		if got := code.Duration(); got != want {
			t.Errorf("code %d is %v, want %v", code, got, want)
		}
	}
}
