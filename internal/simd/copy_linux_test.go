package simd

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// sharedMemory returns n bytes of a mapped memfd, as a peer's region would be.
func sharedMemory(b *testing.B, n int) []byte {
	b.Helper()
	fd, err := unix.MemfdCreate("simd", unix.MFD_CLOEXEC)
	if err != nil {
		b.Fatal(err)
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, int64(n)); err != nil {
		b.Fatal(err)
	}
	p, err := unix.Mmap(fd, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := unix.Munmap(p); err != nil {
			b.Error(err)
		}
	})
	return p
}

func BenchmarkCopy(b *testing.B) {
	const size = 64 << 20
	src, dst := guarded(b, size), sharedMemory(b, size)
	for _, c := range []struct{ total, step int }{
		{64 << 10, 64 << 10}, {1 << 20, 64 << 10}, {1 << 20, 1 << 20}, {4 << 20, 4 << 20}, {size, size},
	} {
		run := func(name string, move func(dst, src []byte)) {
			b.Run(fmt.Sprintf("%dKiB-by-%dKiB/%s", c.total>>10, c.step>>10, name), func(b *testing.B) {
				b.SetBytes(int64(c.total))
				for b.Loop() {
					for at := 0; at < c.total; at += c.step {
						move(dst[at:], src[at:at+c.step])
					}
				}
			})
		}
		run("builtin", func(dst, src []byte) { copy(dst, src) })
		run("Copy", Copy)
	}
}
