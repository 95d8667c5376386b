//go:build linux

package shm

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/weft/weft/internal/mapped"
	"github.com/weft/weft/verbs"
)

// FuzzNote checks that only exact encodings are accepted, and that a grant made from one stays
// within its segment.
func FuzzNote(f *testing.F) {
	for _, n := range []note{
		{Version: layoutVersion, Kind: noteRegion, Cell: cell{1, 1}, Key: 1, Offset: 96, Length: 4000},
		{Version: layoutVersion, Kind: noteRegion, Cell: cell{1, 1}, Offset: 8, Length: math.MaxUint64},
		{Version: layoutVersion + 1, Kind: noteHello},
	} {
		msg, err := binary.Append(nil, binary.LittleEndian, n)
		if err != nil || len(msg) >= maxNote {
			f.Fatalf("a note is %d bytes: %v", len(msg), err)
		}
		f.Add(msg)
	}
	segment, err := mapped.Alloc(4096)
	if err != nil {
		f.Fatal(err)
	}
	defer segment.Close()
	f.Fuzz(func(t *testing.T, msg []byte) {
		n, ok := parseNote(msg)
		if !ok {
			return
		}
		if again, _ := binary.Append(nil, binary.LittleEndian, n); n.Version != layoutVersion || !bytes.Equal(again, msg) {
			t.Fatalf("accepted %x as %+v", msg, n)
		}
		in := inbound{regions: map[verbs.Key]*remoteRegion{}, segments: map[uint64]*remoteSegment{}}
		fits := n.Cell.Serial != 0 && n.Offset <= 4096 && n.Length <= 4096 && n.Offset+n.Length <= 4096
		if in.addRegion(&n, segment.FD) != fits {
			t.Fatalf("%+v: taken is not %v", n, fits)
		}
		if fits {
			in.dropRegion(in.regions[n.Key])
		}
		if len(in.segments) > 0 {
			t.Fatal("the segment is still mapped")
		}
	})
}
