//go:build linux

package rdma_test

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/rdma"
	"github.com/weft/weft/verbs"
)

func TestReadOnlyMappingsCanOnlyBeRead(t *testing.T) {
	onTargets(t, basic, func(t *testing.T, g target) {
		memory, err := unix.Mmap(-1, 0, 1<<16, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		ok(t, err)
		t.Cleanup(func() { ok(t, unix.Munmap(memory)) })
		scramble(memory, 1)
		ok(t, unix.Mprotect(memory, unix.PROT_READ))
		a, b := g.pair(t)
		source, sink := sure(b.host.pd.Register(memory, verbs.RemoteRead)), a.host.region(len(memory))
		a.do(verbs.SendWR{Op: verbs.OpRead, SGL: list(sink.SGE(0, len(memory))), Remote: source.Remote()}, verbs.Success)
		sameBytes(t, "read", sink.Bytes(), memory)
		if unix.Madvise(memory, unix.MADV_POPULATE_READ) != nil {
			t.Skip("this kernel cannot check a mapping's rights")
		}
		for _, access := range []verbs.Access{verbs.LocalWrite, verbs.RemoteWrite, verbs.RemoteAtomic} {
			fails(t, errorOf(b.host.pd.Register(memory, access)), verbs.ErrInvalid, "writing")
		}
	})
}

func TestRegisterSliceRefusesPointers(t *testing.T) {
	pd := named("shm").open(t, 0).pd
	type point struct {
		XY [2]float32
		ID uint64
	}
	type labelled struct {
		point
		Labels [1]string
	}
	equal(t, "bytes", len(sure(rdma.RegisterSlice(pd, make([]point, 3), 0)).Bytes()), 48)
	equal(t, "bytes", len(sure(rdma.RegisterSlice(pd, []int(nil), 0)).Bytes()), 0)
	for _, err := range []error{
		errorOf(rdma.RegisterSlice(pd, make([]*int, 1), 0)), errorOf(rdma.RegisterSlice(pd, make([]labelled, 1), 0)),
		errorOf(rdma.RegisterSlice(pd, make([]error, 1), 0)), errorOf(rdma.RegisterSlice(pd, make([]unsafe.Pointer, 1), 0)),
	} {
		fails(t, err, verbs.ErrInvalid, "pointers")
	}
	fails(t, errorOf(pd.Register(nil, 1<<20)), verbs.ErrInvalid, "access")
}
