//go:build linux

package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestSharedCopyIsWholeOnReturnAndGoesNoFurther(t *testing.T) {
	c, random := newCopier(), rand.NewChaCha8([32]byte{})
	src, dst := make([]byte, longCopy+longChunk+100), make([]byte, longCopy+longChunk+1)
	_, _ = random.Read(src) // It never fails.
	for round := range 40 {
		size := []int{shareFrom, shareFrom + 1, 1<<20 - 64, longCopy + 7}[round%4]
		from, guard := src[round:][:size], dst[size]
		if c.share(dst, from); !bytes.Equal(dst[:size], from) || dst[size] != guard {
			t.Fatalf("round %d: the copy of %d bytes is wrong", round, size)
		}
	}
}
