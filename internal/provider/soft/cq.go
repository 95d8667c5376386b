//go:build linux

package soft

import (
	"fmt"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/verbs"
)

type cq struct {
	dev     *Device
	entries *queue.CQ
	id      uint32
	depth   int
	closed  bool
}

// CreateCQ implements provider.Device.
func (d *Device) CreateCQ(depth int, notify func()) (provider.CQ, error) {
	if depth < 1 || depth > maxCQE {
		return nil, fmt.Errorf("%w: a completion queue holds 1 to %d entries, not %d", verbs.ErrInvalid, maxCQE, depth)
	}
	c := &cq{dev: d, depth: depth}
	c.entries = queue.NewCQ(depth, func() {
		d.woke = true
		notify()
	}, func() {
		d.overrun = true
		d.event(verbs.Event{Type: verbs.EventCQOverrun, CQ: c.id, Cause: c.overrunError()})
	})
	return c, d.control(func() error {
		c.id = d.newID()
		return nil
	})
}

func (c *cq) overrunError() error {
	return fmt.Errorf("%w: it holds %d entries; poll it more often or make it deeper", verbs.ErrCQOverrun, c.depth)
}

// failOverrun fails the queue pairs that can no longer report their completions.
func (d *Device) failOverrun() {
	d.overrun = false // If the flushes overrun another queue, the next round sees to that.
	for qp := range d.qps.all {
		for _, c := range []*cq{qp.sendCQ, qp.recvCQ} {
			if c.entries.Overrun() {
				qp.engine.Abort(verbs.Flushed, c.overrunError())
				d.schedule(qp)
			}
		}
	}
}

func (c *cq) ID() uint32 { return c.id }

func (c *cq) Poll(out []verbs.Completion, patient bool) (n int, err error) {
	d, yield := c.dev, false
	d.lock.Lock()
	switch {
	case c.closed:
		err = verbs.ErrClosed
	case c.entries.Len() > 0:
	case c.entries.Overrun():
		err = c.overrunError()
	default:
		yield = !d.poll(patient) && d.yielding()
	}
	if err == nil {
		n = c.entries.Poll(out)
	}
	d.lock.Unlock()
	if yield && n == 0 {
		YieldThread()
	}
	return n, err
}

func (c *cq) Arm(solicitedOnly bool) { c.dev.Synchronise(func() { c.entries.Arm(solicitedOnly) }) }

func (c *cq) Close() error {
	c.dev.Synchronise(func() { c.closed = true })
	return nil
}
