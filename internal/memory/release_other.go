//go:build !amd64 || race

package memory

import "sync/atomic"

// Release32 stores value after all earlier stores.
func Release32(word *atomic.Uint32, value uint32) { word.Store(value) }

// Release64 stores value, whole, after all earlier stores.
func Release64(word *atomic.Uint64, value uint64) { word.Store(value) }
