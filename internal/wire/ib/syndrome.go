package ib

import "github.com/weft/weft/verbs"

// Syndrome is the first byte of the AETH. It tells an ACK from the kinds of NAK.
type Syndrome uint8

// The syndromes that carry no number.
const (
	// ACKUnlimited is an ACK that gives no count of receive credits.
	ACKUnlimited       Syndrome = 0x1f
	NAKSequence        Syndrome = 0x60
	NAKInvalidRequest  Syndrome = 0x61
	NAKRemoteAccess    Syndrome = 0x62
	NAKRemoteOperation Syndrome = 0x63
)

// RNRNAK returns the syndrome that asks a sender to try again after t.
func RNRNAK(t verbs.RNRTimer) Syndrome { return 0x20 | Syndrome(t&31) }

// IsACK reports whether s is an ACK, with any credit count.
func (s Syndrome) IsACK() bool { return s>>5 == 0 }

// IsRNR reports whether s is a receiver-not-ready NAK.
func (s Syndrome) IsRNR() bool { return s>>5 == 1 }

// Timer returns the wait that an RNR NAK asks for.
func (s Syndrome) Timer() verbs.RNRTimer { return verbs.RNRTimer(s & 31) }
