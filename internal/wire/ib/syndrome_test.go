package ib

import (
	"testing"

	"github.com/weft/weft/verbs"
)

func TestSyndromeKinds(t *testing.T) {
	for _, c := range []struct {
		s        Syndrome
		wire     byte
		ack, rnr bool
	}{
		{0, 0x00, true, false},
		{ACKUnlimited, 0x1f, true, false},
		{RNRNAK(0), 0x20, false, true},
		{RNRNAK(12), 0x2c, false, true},
		{RNRNAK(31), 0x3f, false, true},
		{NAKSequence, 0x60, false, false},
		{NAKInvalidRequest, 0x61, false, false},
		{NAKRemoteAccess, 0x62, false, false},
		{NAKRemoteOperation, 0x63, false, false},
	} {
		if byte(c.s) != c.wire || c.s.IsACK() != c.ack || c.s.IsRNR() != c.rnr {
			t.Errorf("%#x: ACK %v, RNR %v; want %#x, %v, %v", byte(c.s), c.s.IsACK(), c.s.IsRNR(), c.wire, c.ack, c.rnr)
		}
	}
}

func TestRNRNAKCarriesItsTimer(t *testing.T) {
	for timer := range verbs.RNRTimer(32) {
		if got := RNRNAK(timer).Timer(); got != timer {
			t.Errorf("timer %d came back as %d", timer, got)
		}
	}
}
