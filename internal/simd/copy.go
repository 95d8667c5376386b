package simd

import (
	"runtime"
	"unsafe"
)

// From 1 MiB up, the built-in copy on amd64 may write straight to memory. That pays only once the
// source and destination crowd the last cache, so shorter copies are made in pieces that stay in
// it. No loop of our own was quicker on either side of that point.
const (
	piece      = 512 << 10
	streamFrom = 8 << 20
)

// Copy copies src to dst, which may overlap it. It panics if dst is shorter than src.
//
// The bytes land in no particular order. On amd64, all of them are visible to other processors
// before any store that the caller makes afterwards. Elsewhere that takes a release store, such
// as those of sync/atomic.
func Copy(dst, src []byte) {
	if len(dst) < len(src) {
		panic(shortDestination)
	}
	if runtime.GOARCH == "amd64" && len(src) > piece && len(src) < streamFrom && !startsWithin(dst, src) {
		for ; len(src) > piece; dst, src = dst[piece:], src[piece:] {
			copy(dst, src[:piece])
		}
	}
	copy(dst, src)
}

// startsWithin reports whether dst starts inside src, so that copying forwards in pieces would
// overwrite bytes that are yet to be read.
func startsWithin(dst, src []byte) bool {
	return uintptr(unsafe.Pointer(&dst[0]))-uintptr(unsafe.Pointer(&src[0])) < uintptr(len(src))
}
