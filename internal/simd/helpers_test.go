package simd

import (
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// kernel is an assembly CRC kernel and the flag that turns it on. Lists of them start with the best.
type kernel struct {
	name string
	flag *bool
}

// eachKernel calls run with each kernel that the processor has in force, and then with none.
func eachKernel(run func(name string)) {
	for _, k := range kernels {
		if *k.flag {
			run(k.name)
			*k.flag = false
			defer func() { *k.flag = true }()
		}
	}
	run("plain")
}

// guarded returns at least n random bytes, in whole pages, between two pages that fault.
func guarded(t testing.TB, n int) []byte {
	t.Helper()
	page := os.Getpagesize()
	n = (n + page - 1) / page * page
	all, err := unix.Mmap(-1, 0, n+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(all); err != nil {
			t.Error(err)
		}
	})
	p := all[page : page+n : page+n]
	if err := unix.Mprotect(p, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	r := rand.New(rand.NewPCG(1, uint64(n)))
	for i := range p {
		p[i] = byte(r.Uint32())
	}
	return p
}

// margin is how many bytes on each side of a destination are checked for stray stores.
const margin = 64

// checkCopy runs a copy of src to buf[at:], which must change those bytes and none around them.
func checkCopy(t *testing.T, buf []byte, at int, src []byte, run func(dst []byte)) {
	t.Helper()
	const filler = 0xa5
	start, end := max(at-margin, 0), min(at+len(src)+margin, len(buf))
	for i := start; i < end; i++ {
		buf[i] = filler
	}
	run(buf[at:])
	if string(buf[at:at+len(src)]) != string(src) {
		t.Fatalf("%d bytes to offset %d: the copy differs", len(src), at)
	}
	for _, side := range [][]byte{buf[start:at], buf[at+len(src) : end]} {
		for _, b := range side {
			if b != filler {
				t.Fatalf("%d bytes to offset %d: a store fell outside them", len(src), at)
			}
		}
	}
}

func mustPanic(t *testing.T, f func()) {
	t.Helper()
	defer func() {
		if got := recover(); got != shortDestination {
			t.Errorf("panic = %v, want %q", got, shortDestination)
		}
	}()
	f()
}
