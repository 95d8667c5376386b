package memory_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/weft/weft/internal/memory"
)

func TestLandCopiesExactlyAtEveryAlignment(t *testing.T) {
	src := []byte("abcdefghijklmnopqrstuvwxyz")
	for at := range 8 {
		for n := range len(src) + 1 {
			got, want := make([]byte, 48), make([]byte, 48)
			copy(want[at:], src[:n])
			if memory.Land(got[at:at+n], src[:n]); !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at %d land as %q", n, at, got)
			}
		}
	}
}

// The race detector, too, must find that the last word orders the rest.
func TestWhoeverSeesTheLastWordSeesTheMessage(t *testing.T) {
	for range 200 {
		dst, src := make([]byte, 4096), bytes.Repeat([]byte{1}, 4096)
		go memory.Land(dst, src)
		for memory.Word(dst[4088:]).Load() == 0 {
			runtime.Gosched()
		}
		if !bytes.Equal(dst, src) {
			t.Fatal("the last word came before the rest")
		}
	}
}

func TestAtomicsReturnTheEarlierValue(t *testing.T) {
	word := make([]byte, 16)
	got := [...]uint64{
		memory.FetchAdd(word, 5), memory.CompareSwap(word, 4, 1), memory.CompareSwap(word, 5, math.MaxUint64),
		memory.FetchAdd(word, 3), binary.NativeEndian.Uint64(word),
	}
	if want := [...]uint64{0, 5, 5, math.MaxUint64, 2}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestConcurrentAtomicsLoseNothing(t *testing.T) {
	word := make([]byte, 16)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 5000 {
				guess := memory.FetchAdd(word, 1)
				for memory.CompareSwap(word, guess, guess+1) != guess {
					guess = memory.Word(word).Load()
				}
			}
		})
	}
	group.Wait()
	if got := memory.Word(word).Load(); got != 40000 {
		t.Errorf("the word is %d, want 40000", got)
	}
}
