package simd

import (
	"bytes"
	"testing"
)

func TestCopyMovesExactlyTheSource(t *testing.T) {
	from, to := guarded(t, streamFrom+margin), guarded(t, streamFrom+margin)
	for _, n := range []int{0, 1, 100, 4097, piece, piece + 1, 2 * piece, 3*piece - 1, streamFrom - 1, streamFrom} {
		for _, gap := range []int{0, 1, 24} {
			first, last := from[gap:][:n], from[len(from)-gap-n:][:n]
			checkCopy(t, to, len(to)-n, first, func(dst []byte) { Copy(dst, first) })
			checkCopy(t, to, gap, last, func(dst []byte) { Copy(dst, last) })
		}
	}
}

func TestCopyAllowsOverlap(t *testing.T) {
	const n = 2*piece + 5
	original := guarded(t, 3*n)
	for _, shift := range []int{-n, 1 - n, -piece, -1, 0, 1, piece, n - 1, n} {
		got, want := bytes.Clone(original), bytes.Clone(original)
		Copy(got[n+shift:], got[n:2*n])
		copy(want[n+shift:], original[n:2*n])
		if !bytes.Equal(got, want) {
			t.Errorf("wrong bytes after a move by %d", shift)
		}
	}
}

func TestCopyRefusesAShortDestination(t *testing.T) {
	mustPanic(t, func() { Copy(make([]byte, 7, 8), make([]byte, 8)) })
}
