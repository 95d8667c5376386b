//go:build !amd64 && !arm64

package simd

func checksum(crc uint32, p []byte) uint32 { return checksumPlain(crc, p) }

func copyChecksum(crc uint32, dst, src []byte) uint32 { return copyChecksumPlain(crc, dst, src) }
