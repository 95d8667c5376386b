package perf

import (
	"bytes"
	"encoding/binary"
)

// patternWord returns word i of a round's pattern. It differs from its neighbours, and from the
// same word of the rounds around it, in the first byte already.
func patternWord(seed uint64, i int) uint64 {
	return (seed + 3*uint64(i) + uint64(i)<<20) * 0x9e3779b97f4a7c15
}

func fill(b []byte, seed uint64) {
	i := 0
	for ; len(b) >= 8; i, b = i+1, b[8:] {
		binary.LittleEndian.PutUint64(b, patternWord(seed, i))
	}
	copy(b, binary.LittleEndian.AppendUint64(nil, patternWord(seed, i)))
}

func matches(b []byte, seed uint64) bool {
	i := 0
	for ; len(b) >= 8; i, b = i+1, b[8:] {
		if binary.LittleEndian.Uint64(b) != patternWord(seed, i) {
			return false
		}
	}
	return bytes.HasPrefix(binary.LittleEndian.AppendUint64(nil, patternWord(seed, i)), b)
}
