//go:build !amd64 && !arm64

package simd

// Pause does nothing on this architecture.
func Pause() {}
