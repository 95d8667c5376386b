//go:build linux

package shm

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/wire/ib"
)

func sampleFrame(src source, op ib.Opcode) []byte {
	frame := make([]byte, src.frameSize(op))
	src.putFrame(frame, &ib.Header{Opcode: op, DestQP: 5, PSN: 6, RKey: 7, Length: 8})
	return frame
}

func TestFramesThatPointOutsideTheArenaOrAtNothingAreRefused(t *testing.T) {
	for name, frame := range map[string][]byte{
		"past the arena": sampleFrame(source{kind: frameArena, size: 2, offset: arenaSize - 1}, ib.SendOnly),
		"over a packet":  sampleFrame(source{kind: frameReference, size: packetSize + 1}, ib.SendOnly),
		"no payload":     sampleFrame(source{kind: frameArena, size: 1}, ib.Ack),
		"unknown kind":   sampleFrame(source{kind: 9, size: 1}, ib.SendOnly),
	} {
		kind, body, _, err := splitFrame(frame)
		if err != nil || new(source).parse(kind, body, new(ib.Header)) == nil {
			t.Errorf("%s: splitting gave %v, or parsing succeeded", name, err)
		}
	}
}

// FuzzFrames checks that an accepted frame lies within its slot and the arena, and survives being written again.
func FuzzFrames(f *testing.F) {
	arena := sampleFrame(source{kind: frameArena, size: packetSize, offset: arenaSize - packetSize}, ib.WriteFirst)
	reference := sampleFrame(source{kind: frameReference, size: 1, key: 2, addr: 3, qp: cell{4, 5}}, ib.SendOnlyImm)
	f.Add(slices.Concat(arena, reference))
	f.Add([]byte{0, 0})
	f.Fuzz(func(t *testing.T, frames []byte) {
		for len(frames) > 0 {
			kind, body, rest, err := splitFrame(frames)
			if err != nil {
				return
			}
			if frameHeader+len(body)+len(rest) != len(frames) {
				t.Fatalf("%d bytes split into %d and %d", len(frames), len(body), len(rest))
			}
			frames = rest
			var src, srcAgain source
			var h, hAgain ib.Header
			if src.parse(kind, body, &h) != nil {
				continue
			}
			if src.size < 0 || src.offset < 0 || src.offset+src.size > arenaSize {
				t.Fatalf("accepted %+v", src)
			}
			frame := make([]byte, src.frameSize(h.Opcode))
			src.putFrame(frame, &h)
			if err = srcAgain.parse(frame[1], frame[frameHeader:], &hAgain); err != nil || srcAgain != src || hAgain != h {
				t.Fatalf("%+v %+v came back as %+v %+v, %v", src, h, srcAgain, hAgain, err)
			}
		}
	})
}
