// Package device holds the verbs objects as every provider has them: which depend on which, how
// one waits for completions, events and memory, and the steps of setting up a connection.
//
// Each object embeds the provider's own, so the data path goes straight there.
package device

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

// driver is a kind of device.
type driver struct {
	info verbs.DeviceInfo
	open func(*provider.Options) (provider.Device, error)
	// source returns the address to open the device on, to reach a peer. It is nil if that makes no difference.
	source func(peer netip.Addr) (netip.Addr, error)
}

// defaultDevice is taken when none is named. It reaches both this host and others.
const defaultDevice = "roce"

// List returns the devices that can be opened.
func List() []verbs.DeviceInfo {
	var list []verbs.DeviceInfo
	for _, d := range drivers {
		list = append(list, d.info)
	}
	return list
}

func find(name string) (driver, error) {
	if name == "" {
		name = defaultDevice
	}
	var names []string
	for _, d := range drivers {
		if d.info.Name == name {
			return d, nil
		}
		names = append(names, d.info.Name)
	}
	if len(names) == 0 {
		return driver{}, fmt.Errorf("%w: devices need Linux", errors.ErrUnsupported)
	}
	return driver{}, fmt.Errorf("%w: there is no device %q; there are %s", verbs.ErrInvalid, name, strings.Join(names, ", "))
}

// Locate returns the full name of a device, and the address to open it on so that it reaches peer.
func Locate(name string, peer netip.Addr) (string, netip.Addr, error) {
	d, err := find(name)
	if err != nil || d.source == nil {
		return d.info.Name, netip.Addr{}, err
	}
	source, err := d.source(peer)
	return d.info.Name, source, err
}

// MaxEvents is how many unread events a device keeps. After that, each new one replaces the oldest.
const MaxEvents = 1024

// Device is an open device.
type Device struct {
	provider.Device
	node
	info   verbs.DeviceInfo
	events chan verbs.Event

	driving atomic.Bool // A waiter is polling beyond its own spin, in place of the device's goroutine.

	watchMu sync.Mutex
	watch   chan struct{} // Closed when memory may have changed. Nil while nobody waits.
}

// Open opens the named device, or the default one.
func Open(name string, opts provider.Options) (*Device, error) {
	drv, err := find(name)
	if err != nil {
		return nil, err
	}
	if err = opts.Faults.Validate(); err != nil {
		return nil, err
	}
	d := &Device{info: drv.info, events: make(chan verbs.Event, MaxEvents)}
	opts.Event = d.post
	return d, d.open(new(tree), "device", func() (io.Closer, error) {
		d.Device, err = drv.open(&opts)
		return d.Device, err
	})
}

// Attr describes the device.
func (d *Device) Attr() verbs.DeviceAttr {
	attr := d.Device.Attr()
	attr.DeviceInfo = d.info
	return attr
}

// Close closes the device, and all that was made from it.
func (d *Device) Close() error { return d.close(true) }

// Closed reports whether Close has been called.
func (d *Device) Closed() bool { return d.isClosing() }

func (d *Device) post(e verbs.Event) {
	for {
		select {
		case d.events <- e:
			return
		default:
		}
		select {
		case <-d.events:
		default:
		}
	}
}

// Event returns the oldest unread event, waiting for one if need be.
func (d *Device) Event(ctx context.Context) (verbs.Event, error) {
	select {
	case e := <-d.events:
		return e, nil
	default:
	}
	select {
	case e := <-d.events:
		return e, nil
	case <-d.closing:
		return verbs.Event{}, verbs.ErrClosed
	case <-ctx.Done():
		return verbs.Event{}, context.Cause(ctx)
	}
}
