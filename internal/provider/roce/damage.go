//go:build linux

package roce

import (
	"time"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/verbs"
)

// maxHeld bounds the packets being delayed. Beyond it they are dropped, as by a full switch.
const maxHeld = 1 << 15

// damage applies verbs.Faults to the packets that a link sends.
type damage struct {
	injector *fault.Injector
	delay    time.Duration
	// held are the packets that are only delayed, and those that are reordered too. Each queue is
	// in the order of its times.
	held    [2]queue.Ring[heldPacket]
	scratch heldPacket
}

type heldPacket struct {
	due     mono.Time
	out     *outlet
	verdict fault.Verdict
	bytes   []byte
}

func newDamage(f verbs.Faults) *damage { return &damage{injector: fault.New(f), delay: f.Delay} }

// sendDamaged decides the fate of the packet that run has stepped to. It returns false if that
// is to go as usual, and otherwise takes the packet.
func (l *link) sendDamaged(o *outlet, run *transport.Run, n, size int) bool {
	g := l.damage
	verdict, delay, held := g.injector.Next(), g.delay, &g.held[0]
	if !verdict.Clean() {
		l.dev.Count().Injected++
	} else if delay == 0 {
		return false
	}
	if verdict.Reorder {
		delay, held = delay+fault.ReorderDelay, &g.held[1]
	}
	if held.Len() == maxHeld {
		verdict.Copies = 0
		l.dev.Count().SendDrops++
	}
	p := &g.scratch
	if delay > 0 && verdict.Copies > 0 {
		p = held.Push()
		p.due = l.dev.Now().Add(delay)
		l.dev.WakeAt(p.due)
		o.users++
	}
	p.out, p.verdict, p.bytes = o, verdict, append(p.bytes[:0], make([]byte, size)...)
	if encode(p.bytes, &o.flow, 0, run, n); p == &g.scratch {
		l.release(p)
	}
	return true
}

// release puts a packet in the batch. Its ICRC depends on its place there, so it is made again.
func (l *link) release(p *heldPacket) {
	for range p.verdict.Copies {
		packet, id := l.reserve(p.out, len(p.bytes))
		copy(packet, p.bytes)
		p.out.flow.Seal(packet, id)
		p.verdict.Damage(packet)
	}
}

func (l *link) Tick(now mono.Time) mono.Time {
	next := mono.Never
	if l.damage == nil {
		return next
	}
	for i := range l.damage.held {
		held := &l.damage.held[i]
		for ; held.Len() > 0 && held.Front().due <= now; held.Pop() {
			l.release(held.Front())
			l.releaseOutlet(held.Front().out)
		}
		if held.Len() > 0 {
			next = min(next, held.Front().due)
		}
	}
	l.Flush()
	return next
}
