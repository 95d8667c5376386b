//go:build !race

package memory

import (
	"sync/atomic"
	"unsafe"
)

// On amd64 every store comes after all earlier ones, and the compiler keeps their order. An atomic
// store would also wait for them, and so for each cache line that another processor holds.

// Release32 stores value after all earlier stores.
func Release32(word *atomic.Uint32, value uint32) { *(*uint32)(unsafe.Pointer(word)) = value }

// Release64 stores value, whole, after all earlier stores.
func Release64(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }
