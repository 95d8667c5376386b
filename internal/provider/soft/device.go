//go:build linux

// Package soft is a device built on the transport and connection-manager engines. A Link
// supplies the way its packets travel.
//
// One lock guards the device, its objects, its link and every copy to or from registered memory.
// Whoever holds it may run a round of progress:
//
//	timers -> Link.Receive -> Deliver -> engine -> completion queues
//	                                          \-> transmit -> Route.Send -> Link.Flush
//
// A program that polls runs the rounds itself, and a post transmits at once, so no operation
// passes between goroutines. The device's own goroutine takes over when the program stops
// polling, and parks when there is nothing to do; see background.go.
package soft

import (
	crand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/cm"
	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/verbs"
)

// Limits of a device.
const (
	maxQP     = 1 << (indexBits - 1) // Half the numbers, so that a random one is soon found free.
	maxWR     = 1 << 16
	maxInline = 1024
	maxCQE    = 1 << 22
	maxPKeys  = 128
)

// Device implements provider.Device. Its exported methods that the interface lacks are for its
// link, which calls them under the lock.
type Device struct {
	lock lock
	// driven is set by a polling loop and cleared by the background goroutine, which stays away for as
	// long as it finds it set.
	driven atomic.Bool
	closed bool

	link   Link
	info   LinkInfo
	port   transport.Port
	event  func(verbs.Event)
	random *rand.Rand

	qps     qpTable
	ahs     map[verbs.AHHandle]*ah
	lastID  uint32 // Of protection domains, completion queues and address handles.
	overrun bool   // A completion queue has overrun, and its queue pairs have yet to fail.
	changed func() // The request of Watch.

	clock
	timers
	scheduler
	holds
	rounds
	background
	manager
	poller poller
}

// Open makes a device, on the link that newLink makes for it.
func Open(opts *provider.Options, newLink func(*Device) (Link, error)) (*Device, error) {
	if len(opts.PKeys) > maxPKeys {
		return nil, fmt.Errorf("%w: %d P_Keys are given, and the table holds %d", verbs.ErrInvalid, len(opts.PKeys), maxPKeys)
	}
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // It never fails.
	d := &Device{event: opts.Event, random: rand.New(rand.NewChaCha8(seed)), ahs: map[verbs.AHHandle]*ah{}}
	d.start, d.timersAt, d.pingAt = time.Now(), mono.Never, mono.Never
	d.port.Memory, d.port.PKeys = memory.NewTable(d.random.Uint32), slices.Clone(opts.PKeys)
	if len(d.port.PKeys) == 0 {
		d.port.PKeys = []verbs.PKey{verbs.DefaultPKey}
	}
	d.lock.wake = make(chan struct{}, 1)
	if err := d.poller.open(); err != nil {
		return nil, err
	}
	link, err := newLink(d)
	if err != nil {
		d.poller.close()
		return nil, err
	}
	d.link, d.info = link, link.Info()
	d.port.MTU = d.info.MTU
	d.cm = cm.New(d.managerConfig())
	d.startBackground()
	return d, nil
}

// Random returns the device's source of unpredictable numbers.
func (d *Device) Random() *rand.Rand { return d.random }

// Count returns the device's counters, for its link to add to.
func (d *Device) Count() *verbs.Counters { return &d.port.Counters }

// Attr implements provider.Device. It leaves the name to the caller.
func (d *Device) Attr() verbs.DeviceAttr {
	return verbs.DeviceAttr{
		GID: d.info.GID, MTU: d.info.MTU, PKeys: slices.Clone(d.port.PKeys),
		MaxQP: maxQP, MaxCQE: maxCQE, MaxReads: transport.MaxReads, MaxCap: maxCap,
	}
}

var maxCap = verbs.QPCap{
	MaxSendWR: maxWR, MaxRecvWR: maxWR, MaxSendSGE: memory.MaxSGE, MaxRecvSGE: memory.MaxSGE, MaxInline: maxInline,
}

// Counters implements provider.Device.
func (d *Device) Counters() verbs.Counters {
	d.lock.Lock()
	defer d.lock.Unlock()
	c := d.port.Counters
	if !d.closed {
		d.link.Count(&c)
	}
	return c
}

// Synchronise implements provider.Device.
func (d *Device) Synchronise(f func()) {
	d.lock.Lock()
	defer d.lock.Unlock()
	f()
}

// Watch implements provider.Device.
func (d *Device) Watch(changed func()) {
	_ = d.control(func() error { // A closed device changes nothing.
		d.changed = changed
		d.link.WatchMemory()
		return nil
	})
}

// Changed says that a peer may have written to local memory.
func (d *Device) Changed() {
	if changed := d.changed; changed != nil {
		d.changed, d.woke = nil, true
		changed()
	}
}

// control runs an operation that is not on the data path, and sends what it gives rise to.
func (d *Device) control(f func() error) error {
	d.lock.Lock()
	defer d.lock.Unlock()
	if d.closed {
		return verbs.ErrClosed
	}
	d.readClock()
	err := f()
	d.armManager()
	d.transmit(true)
	d.handOver()
	return err
}

// linger is how long Close waits for peers to confirm its disconnections.
const linger = 500 * time.Millisecond

// Close implements provider.Device.
func (d *Device) Close() error {
	d.Rest()
	closing := func() (n int) {
		d.Synchronise(func() { n = d.cm.Closing() })
		return n
	}
	for end := time.Now().Add(linger); closing() > 0 && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	var err error
	d.Synchronise(func() {
		d.closed, err = true, d.link.Close()
		d.rouse()
	})
	<-d.stopped
	d.poller.close()
	return err
}
