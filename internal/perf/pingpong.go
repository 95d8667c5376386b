package perf

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"github.com/weft/weft/verbs"
)

// pingPong is a workload in which the ends take turns to write or send. Each message ends in its
// number, which the other end waits for or checks.
type pingPong struct {
	*rdmaEnd
	send    []verbs.SendWR
	receive []verbs.RecvWR
	stamp   []byte // The last word of the out area, which may start before it.
	mask    uint64 // The part of that word that is in the message.
	number  uint64 // Of the present exchange.
	seen    uint64 // The last word of the in area.
	wrong   bool
}

func newPingPong(e *rdmaEnd) (*pingPong, error) {
	p := &pingPong{
		rdmaEnd: e,
		send:    []verbs.SendWR{{Op: opcodes[e.Op], Remote: e.remote}},
		receive: []verbs.RecvWR{{SGL: []verbs.SGE{e.mr.SGE(e.in.offset, e.Size)}}},
		stamp:   e.mr.Bytes()[e.out.end()-8:][:8],
		mask:    math.MaxUint64 << (8 * (8 - min(e.Size, 8))),
	}
	if e.Size <= inlineUpTo {
		p.send[0].Inline = e.bytes(e.out)
	} else {
		p.send[0].SGL = []verbs.SGE{e.mr.SGE(e.out.offset, e.Size)}
	}
	for i := 0; e.Op == Send && i < e.receivable(); i++ {
		if _, err := e.qps[0].PostRecv(p.receive...); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *pingPong) body(a area) []byte { return p.bytes(a)[:max(a.size-8, 0)] }

func (p *pingPong) prepare(r round) { fill(p.body(p.out), r.Seed) }

func (p *pingPong) intact(r round) bool { return !p.wrong && matches(p.body(p.in), r.Seed) }

func (p *pingPong) run(ctx context.Context, r round, watch *stopwatch) (err error) {
	ctx, cancel := p.guard(ctx)
	defer cancel(nil)
	for i := 0; i < r.Count && err == nil; i++ {
		// Reversed, so that the byte which changes each time is the last, and in any message.
		p.number++
		word := bits.ReverseBytes64(p.number) & p.mask
		if !p.client {
			err = p.await(ctx, word)
		}
		if err == nil {
			err = p.post(word)
		}
		if watch.mark(); err == nil && p.Op == Send && (!p.client || p.number > 1) {
			_, err = p.qps[0].PostRecv(p.receive...)
		}
		if err == nil && p.client {
			err = p.await(ctx, word)
		}
	}
	return err
}

func (p *pingPong) post(word uint64) error {
	binary.LittleEndian.PutUint64(p.stamp, word)
	_, err := p.qps[0].PostSend(p.send...)
	for errors.Is(err, verbs.ErrQueueFull) { // Many ACKs in a row have been lost.
		if _, err = p.cq.Poll(nil); err == nil {
			_, err = p.qps[0].PostSend(p.send...)
		}
	}
	return err
}

func (p *pingPong) await(ctx context.Context, word uint64) (err error) {
	offset := p.in.end() - 8
	if p.Op == Send {
		if _, err = p.cq.Wait(ctx, p.done[:1]); err == nil && !p.succeeded(&p.done[0]) {
			err = p.failure(&p.done[0])
		}
		p.seen = binary.LittleEndian.Uint64(p.mr.Bytes()[offset:])
	} else {
		// A message shorter than a word can be seen in part, until its last byte lands.
		for last := p.seen >> 56; p.seen>>56 == last && err == nil; {
			p.seen, err = p.mr.WaitUint64(ctx, offset, p.seen)
		}
	}
	p.wrong = p.wrong || p.seen != word
	return err
}
