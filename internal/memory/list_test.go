package memory_test

import (
	"bytes"
	"testing"

	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/verbs"
)

func TestResolveChecksEntriesOutsideTheRange(t *testing.T) {
	table := newTable()
	r := add(t, table, memory.NewRegion(1, make([]byte, 8), 0))
	good := verbs.SGE{Addr: r.Addr, Length: 8, LKey: r.Key}
	for length, want := range map[uint32]bool{0: true, 1: false} {
		sgl := []verbs.SGE{good, {Length: length}}
		_, ok := table.Resolve(nil, 1, sgl, 0, 4, 0)
		if err := table.ExplainList(1, sgl, 0); ok != want || (err == nil) != want {
			t.Errorf("a keyless entry of %d bytes gives %t: %v", length, ok, err)
		}
	}
}

func TestRegionWithoutContentsGivesNoPieces(t *testing.T) {
	table := newTable()
	r := add(t, table, &memory.Region{Length: 1 << 31})
	if pieces, ok := table.Resolve(nil, 0, []verbs.SGE{{Length: 1 << 31, LKey: r.Key}}, 1<<30, 256, 0); !ok || len(pieces) != 0 {
		t.Errorf("got %v, %t", pieces, ok)
	}
}

// FuzzScatterGather moves a range of a list both ways, and compares it with doing so byte by byte.
func FuzzScatterGather(f *testing.F) {
	f.Add([]byte{3, 0, 20, 8}, uint16(2), uint16(25), true)
	f.Add([]byte{8, 8}, uint16(8), uint16(8), false)
	f.Add([]byte{}, uint16(0), uint16(0), true)
	f.Fuzz(func(t *testing.T, lengths []byte, from, count uint16, ends bool) {
		table := newTable()
		r := add(t, table, memory.NewRegion(1, make([]byte, 256*memory.MaxSGE), 0))
		var sgl []verbs.SGE
		var places []int
		for i, n := range lengths[:min(len(lengths), memory.MaxSGE)] {
			at := 256 * (memory.MaxSGE - 1 - i)
			sgl = append(sgl, verbs.SGE{Addr: r.Addr + uint64(at), Length: uint32(n), LKey: r.Key})
			for j := range int(n) {
				places = append(places, at+j)
			}
		}
		offset := int(from) % (len(places) + 1)
		data, want := make([]byte, int(count)%(len(places)-offset+1)), make([]byte, r.Length)
		for i := range data {
			data[i] = byte(i%251 + 1)
			want[places[offset+i]] = data[i]
		}

		pieces, ok := table.Resolve(nil, 1, sgl, offset, len(data), 0)
		if memory.Scatter(pieces, data, ends); !ok || !bytes.Equal(r.Bytes, want) {
			t.Fatalf("%d bytes from %d are scattered wrongly", len(data), offset)
		}
		back := make([]byte, len(data))
		if memory.Gather(back, pieces, ends); !bytes.Equal(back, data) {
			t.Fatalf("gathered %v, want %v", back, data)
		}
	})
}
