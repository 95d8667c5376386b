package memory

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/weft/weft/internal/simd"
)

// Store copies src to dst, which is as long. With ends, it does so as Land does.
func Store(dst, src []byte, ends bool) {
	if ends {
		Land(dst, src)
	} else {
		simd.Copy(dst, src)
	}
}

// Land copies the end of a message, so that whoever sees its last byte sees all the rest. If the
// message ends on an 8-byte boundary, its last word appears whole.
func Land(dst, src []byte) {
	if len(src) == 8 && len(dst) == 8 && uintptr(unsafe.Pointer(&dst[0]))%8 == 0 {
		Release64(Word(dst), binary.NativeEndian.Uint64(src))
		return
	}
	land(dst, src)
}

func land(dst, src []byte) {
	n := len(src)
	if n == 0 {
		return
	}
	if n >= 8 && uintptr(unsafe.Pointer(&dst[n-8]))%8 == 0 {
		last := binary.NativeEndian.Uint64(src[n-8:])
		simd.Copy(dst, src[:n-8])
		Release64(Word(dst[n-8:]), last)
		return
	}
	last := src[n-1]
	simd.Copy(dst, src[:n-1])
	fence()
	dst[n-1] = last
}

// fence keeps earlier stores ahead of later ones: the store releases, and the load acquires.
func fence() {
	var word atomic.Uint32
	word.Store(1)
	word.Load()
}

// Word returns the first 8 bytes of b, which must be aligned, for atomic use.
func Word(b []byte) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer((*[8]byte)(b))) }

// FetchAdd adds n to the word at the start of b, and returns its earlier value.
func FetchAdd(b []byte, n uint64) uint64 { return Word(b).Add(n) - n }

// CompareSwap stores swap in the word at the start of b if that equals compare, and returns its
// earlier value.
func CompareSwap(b []byte, compare, swap uint64) uint64 {
	for w := Word(b); ; {
		if old := w.Load(); old != compare || w.CompareAndSwap(old, swap) {
			return old
		}
	}
}
