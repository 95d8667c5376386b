package mad

import (
	"math/bits"

	"github.com/weft/weft/verbs"
)

func get24(p []byte) uint32 { return uint32(p[0])<<16 | uint32(p[1])<<8 | uint32(p[2]) }

func put24(p []byte, v uint32) { p[0], p[1], p[2] = byte(v>>16), byte(v>>8), byte(v) }

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// mtuFromCode returns the MTU that a code from 1 to 5 stands for, and 0 for a reserved code.
func mtuFromCode(code byte) verbs.MTU {
	if code < 1 || code > 5 {
		return 0
	}
	return verbs.MinMTU << (code - 1)
}

func mtuCode(m verbs.MTU) byte {
	if !m.Valid() {
		return 0
	}
	return byte(bits.Len(uint(m / verbs.MinMTU)))
}
