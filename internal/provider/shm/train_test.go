//go:build linux

package shm

import (
	"testing"
	"unsafe"

	"github.com/weft/weft/internal/mapped"
)

func TestTrainFillsItsSlot(t *testing.T) {
	if got, want := unsafe.Sizeof(train{}), unsafe.Sizeof(slot{}); got != want || unsafe.Offsetof(channel{}.slots)%line != 0 {
		t.Errorf("a train is %d bytes and a slot %d, or the slots are misaligned", got, want)
	}
}

// FuzzTrain checks that the sends of any slot follow one another, within its words.
func FuzzTrain(f *testing.F) {
	f.Add([]byte{8, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 255}, uint8(29))
	f.Add([]byte{224}, uint8(29))
	f.Fuzz(func(t *testing.T, data []byte, length uint8) {
		var tr train
		words := (*[8 * trainWords]byte)(unsafe.Pointer(&tr.words))[:]
		copy(words, data)
		end := min(int(length), trainWords)
		for at := 0; at < end; {
			_, payload, ok := tr.send(at, end)
			if size := int(words[8*at]); ok != (8*at+8+size <= 8*end) || ok && len(payload) != size {
				t.Fatalf("%d bytes at word %d of %d give %d, %t", size, at, end, len(payload), ok)
			}
			if !ok {
				return
			}
			if len(payload) > 0 && mapped.Address(payload) != mapped.Address(words[8*at+8:]) {
				t.Fatalf("the payload of word %d is elsewhere", at)
			}
			at = after(at, len(payload))
		}
	})
}
