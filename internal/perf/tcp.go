package perf

import (
	"context"
	"io"

	"github.com/weft/weft/verbs"
)

// tcpEnd is the baseline: what a Go program gets from a net.Conn, with the same batches.
type tcpEnd struct {
	phase
	control *control
	client  bool
	out, in []byte
}

func newTCPEnd(p phase, c *control, client bool) *tcpEnd {
	e := &tcpEnd{phase: p, control: c, client: client}
	size := p.Size
	if !p.PingPong {
		size *= p.batch()
	}
	if client || p.PingPong {
		e.out = make([]byte, size)
	}
	if !client || p.PingPong {
		e.in = make([]byte, size)
	}
	return e
}

func (e *tcpEnd) prepare(r round)          { fill(e.out, r.Seed) }
func (e *tcpEnd) intact(r round) bool      { return matches(e.in, r.Seed) }
func (e *tcpEnd) counters() verbs.Counters { return verbs.Counters{} }
func (e *tcpEnd) close() error             { return nil }

func (e *tcpEnd) run(_ context.Context, r round, watch *stopwatch) (err error) {
	count := r.Count
	if !e.PingPong {
		count *= e.QPs
	}
	for i := 0; i < count && err == nil; i++ {
		if e.client {
			if err = e.send(); err == nil {
				watch.mark()
				err = e.receive()
			}
		} else if err = e.receive(); err == nil {
			err = e.send()
		}
	}
	if err != nil || e.PingPong {
		return err
	}
	// A stream is timed until its last byte has been read, as an RDMA one is until its last ACK.
	receipt := []byte{0}
	if e.client {
		_, err = io.ReadFull(e.control.in, receipt)
	} else {
		_, err = e.control.Write(receipt)
	}
	return err
}

func (e *tcpEnd) send() (err error) {
	if e.out != nil {
		_, err = e.control.Write(e.out)
	}
	return err
}

func (e *tcpEnd) receive() error {
	_, err := io.ReadFull(e.control.in, e.in)
	return err
}
