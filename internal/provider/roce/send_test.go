//go:build linux

package roce

import (
	"bytes"
	"net/netip"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/provider/soft"
	"github.com/weft/weft/internal/transport"
	wire "github.com/weft/weft/internal/wire/roce"
	"github.com/weft/weft/verbs"
)

func TestAnInterfaceThatCannotSegmentGetsSinglePackets(t *testing.T) {
	const n = regionSize / 2
	r := newRig(t)
	var segmenting bool
	var window transport.Window
	look := func() {
		segmenting, window = r.link.segmenting, r.qp.(*soft.QP).Route().(*route).path.window
	}
	r.Synchronise(func() {
		look()
		for i := range n {
			r.memory[regionSize+i] = byte(i % 251)
		}
		for _, p := range r.link.paths { // The kernel refuses to segment what it may not checksum.
			sure(0, unix.SetsockoptInt(p.out.fd, unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))
		}
	})
	if !segmenting {
		t.Skip("this kernel has no UDP segmentation")
	}
	sure(r.qp.PostSend([]verbs.SendWR{{Op: verbs.OpWrite, Flags: verbs.Signaled, SGL: r.sge(n), Remote: r.remote.At(n)}}))
	var done [1]verbs.Completion
	for sure(r.cq.Poll(done[:], false)) == 0 { // A request always ends, if only when its retries do.
		runtime.Gosched()
	}
	if c := r.Counters(); done[0].Status != verbs.Success || c.BadICRC+c.SendDrops > 0 {
		t.Fatalf("the write ended with %v; %+v", done[0].Status, c)
	}
	if !bytes.Equal(r.memory[regionSize:][:n], r.memory[regionSize+n:][:n]) {
		t.Error("the bytes differ")
	}
	if r.Synchronise(look); segmenting || window.Cost(256, 128) != looseCost(256, 128) {
		t.Error("the link still counts on batches")
	}
}

func TestResealingKeepsADamagedPacketDamaged(t *testing.T) {
	flow := wire.NewFlow(netip.MustParseAddrPort("127.0.0.2:50000"), netip.MustParseAddrPort("127.0.0.3:4791"))
	for _, damage := range []byte{0, 4} {
		packet := make([]byte, 64)
		flow.Seal(packet, 9)
		packet[40] ^= damage
		reseal(&flow, packet, 9)
		if id, ok := flow.Check(packet, 0); id != 0 || ok != (damage == 0) {
			t.Errorf("with damage %#x, the check gives ID %d and %v", damage, id, ok)
		}
	}
}
