//go:build !amd64

package memory

import "sync/atomic"

// Release stores value after all earlier stores.
func Release(word *atomic.Uint32, value uint32) { word.Store(value) }
