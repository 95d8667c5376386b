package simd

// Copy copies src to dst. It panics if dst is shorter than src.
func Copy(dst, src []byte) {
	if len(dst) < len(src) {
		panic(shortDestination)
	}
	copy(dst, src)
}
