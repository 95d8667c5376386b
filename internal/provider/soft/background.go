//go:build linux

package soft

import (
	"runtime"
	"time"

	"github.com/weft/weft/internal/mono"
)

const (
	// lease is how long the background goroutine stays away after it sees that the program has
	// polled. Twice this is the longest that a packet waits once the program stops.
	lease = time.Millisecond
	// spin is how long it goes on polling after the last packet, before it parks.
	spin = 100 * time.Microsecond
	// maxRetryWait is the longest that it parks while a link has no room or no descriptors.
	maxRetryWait = 100 * time.Millisecond
)

// background is the state of the goroutine that drives the device when the program does not. It
// is away (the program is polling), driving, or parked (there is nothing to do).
type background struct {
	parked      bool
	parkedUntil mono.Time
	recall      chan struct{} // Ends a lease early.
	stopped     chan struct{}
	woke        bool // A goroutine has been woken, and may be waiting for this one's processor.
	starved     bool // A descriptor is ready and cannot be served.
}

func (d *Device) startBackground() {
	d.recall, d.stopped = make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(d.stopped)
		timer := time.NewTimer(lease)
		for d.drive() {
			for away := true; away; {
				timer.Reset(lease)
				select {
				case <-timer.C:
					away = d.driven.Swap(false)
				case <-d.recall:
					away = false
				}
			}
		}
	}()
}

// drive runs the device until the program polls. It returns false once the device is closed.
func (d *Device) drive() bool {
	d.lock.Lock()
	defer d.lock.Unlock()
	d.acksWereLate()
	for !d.closed && !d.driven.Swap(false) {
		if d.tick(); d.receive(true, false) {
			d.noteWork()
		}
		if d.starved || !d.busy() && d.link.Sleep() {
			d.park()
			continue
		}
		woke, yield := d.woke, d.yielding()
		d.woke = false
		d.lock.Unlock()
		if woke {
			runtime.Gosched()
		} else if yield {
			YieldThread()
		}
		d.lock.Lock()
	}
	return !d.closed
}

// park lets go of the lock until a descriptor is ready or a deadline is due.
func (d *Device) park() {
	until, starved := d.timersAt, d.starved
	if d.pending() || starved {
		// Nothing announces room. The longer there has been none, the less often it is looked for.
		until = min(until, d.now.Add(min(max(d.now.Sub(d.workedAt)/4, spin), maxRetryWait)))
	}
	d.parked, d.starved = true, false
	d.setAlarm(until)
	d.lock.Unlock()
	d.poller.park(!starved)
	d.lock.Lock()
	if d.parked = false; !d.closed {
		d.link.Wake()
		if d.readClock(); d.Scan() && !d.starved {
			d.noteWork()
		}
	}
}

func (d *Device) setAlarm(at mono.Time) {
	if d.parkedUntil = at; at == mono.Never {
		d.poller.setAlarm(-1)
	} else {
		d.poller.setAlarm(max(at.Sub(d.now), 0))
	}
}

// handOver makes sure that what the caller leaves undone is done, should it never call again.
func (d *Device) handOver() {
	if d.parked {
		d.advanceAlarm(mono.Never)
	}
}

// advanceAlarm has the parked goroutine wake by at, or sooner if there is work for it.
func (d *Device) advanceAlarm(at mono.Time) {
	at = min(at, d.timersAt)
	if d.pending() {
		at = min(at, d.now.Add(spin))
	}
	if at < d.parkedUntil {
		d.setAlarm(at)
	}
}

// rouse has the background goroutine look at the device now.
func (d *Device) rouse() {
	d.driven.Store(false)
	d.quickPolls = 0
	if d.parked && d.closed {
		d.setAlarm(d.now)
	}
	if !d.parked {
		select {
		case d.recall <- struct{}{}:
		default:
		}
	}
}

// Rest implements provider.Device.
func (d *Device) Rest() {
	_ = d.control(func() error { // A closed device needs no driving.
		d.rouse()
		return nil
	})
}
