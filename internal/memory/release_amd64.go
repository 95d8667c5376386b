package memory

import (
	"sync/atomic"
	"unsafe"
)

// Release stores value after all earlier stores, which on amd64 any store does. An atomic one
// would also wait for them, and so for each cache line that another processor holds. The call
// keeps the compiler from moving the store.
//
//go:noinline
func Release(word *atomic.Uint32, value uint32) { *(*uint32)(unsafe.Pointer(word)) = value }
