//go:build linux

package soft

import (
	"time"

	"github.com/weft/weft/internal/mono"
)

// clock is the time that the engines see. Reading the system's costs a fifth of a shared-memory
// message, so the data path uses a recent reading.
type clock struct {
	start time.Time
	now   mono.Time
}

func (c *clock) readClock() { c.now = mono.Time(time.Since(c.start)) }

// Now reads the clock, and returns it.
func (c *clock) Now() mono.Time {
	c.readClock()
	return c.now
}

// Recent returns a recent reading of the clock. The last will do if the program has been polling.
func (d *Device) Recent() mono.Time {
	if !d.driven.Load() {
		d.readClock()
	}
	return d.now
}

// timers finds the deadlines that are due. A busy queue pair moves its own with every ACK and
// almost never reaches it, so they are not kept in order: the earliest ever seen starts a sweep.
type timers struct {
	timersAt mono.Time // Nothing is due before this.
	timed    []*QP     // All that have a deadline, and some that had.
}

// sweepCost spaces the sweeps, so that they take a small share of the time however many queue
// pairs there are.
const sweepCost = 100 * time.Nanosecond

// WakeAt has the device call its link's Tick no later than t.
func (d *Device) WakeAt(t mono.Time) { d.timersAt = min(d.timersAt, t) }

// armQP takes note of qp's deadline.
func (d *Device) armQP(qp *QP) {
	at := qp.engine.Deadline()
	if at == mono.Never {
		return
	}
	if d.WakeAt(at); !qp.timed {
		qp.timed, d.timed = true, append(d.timed, qp)
	}
}

func (d *Device) armManager() { d.WakeAt(min(d.cm.Deadline(), d.pingAt)) }

// sweep acts on every deadline that is due.
func (d *Device) sweep() {
	// The answers may be waiting, if this process was the slow one.
	d.link.Drain()
	d.sendAcks()
	d.handleManagement()
	d.timersAt = mono.Never
	d.WakeAt(d.link.Tick(d.now))
	if d.now >= d.cm.Deadline() {
		d.cm.HandleTimeout(d.now)
	}
	if d.now >= d.pingAt {
		d.keepAlive()
	}
	d.armManager()

	timed := d.timed
	d.timed = d.timed[:0]
	for i, qp := range timed {
		timed[i], qp.timed = nil, false
		if d.now >= qp.engine.Deadline() {
			if qp.route != nil && qp.route.Unread() {
				qp.engine.Postpone(d.now)
			}
			qp.engine.HandleTimeout(d.now)
		}
		d.schedule(qp)
	}
	d.timersAt = max(d.timersAt, d.now.Add(time.Duration(len(d.timed))*sweepCost))
}
