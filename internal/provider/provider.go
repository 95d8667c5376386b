// Package provider is the interface between the verbs objects and the things that implement them.
//
// Every method may be called from any goroutine. Callbacks run inside the provider, perhaps under
// its lock: they must not block or call back in. The caller closes an object once, after all
// that were made from it; using it after that gives verbs.ErrClosed.
package provider

import (
	"context"
	"io"
	"net/netip"

	"github.com/weft/weft/internal/cm"
	"github.com/weft/weft/verbs"
)

// Options are the settings of a device. The fields are those of rdma.Options.
type Options struct {
	Addr         netip.Addr
	PKeys        []verbs.PKey
	Faults       verbs.Faults
	Capture      io.Writer
	SocketBuffer int
	NoOffload    bool

	// Event receives the device's asynchronous events.
	Event func(verbs.Event)
}

// Device is an open device.
type Device interface {
	io.Closer
	Attr() verbs.DeviceAttr
	Counters() verbs.Counters
	AllocPD() (PD, error)
	// CreateCQ makes a completion queue. It calls notify once for each Arm, and on an overrun.
	CreateCQ(depth int, notify func()) (CQ, error)

	// Progress drives the device for a moment, on behalf of a caller that polls memory. It
	// reports whether any packet moved. Patient is as for CQ.Poll.
	Progress(patient bool) bool
	// Busy reports whether packets have moved in the last moment, so that polling is still worthwhile.
	Busy() bool
	// Rest says that the caller will stop polling, so the device must drive itself.
	Rest()
	// Watch asks for one call of changed, after a peer next may have written to local memory.
	// It replaces an earlier request.
	Watch(changed func())
	// Synchronise runs f while the device's own goroutine is not touching registered memory.
	Synchronise(f func())

	// Listen claims a port, or a free one for port 0, and passes on its connection requests.
	Listen(addr netip.AddrPort, backlog int, request func(Conn)) (Listener, error)
	// Resolve finds the port that serves addr.
	Resolve(ctx context.Context, addr netip.AddrPort) (Route, error)
	// Connect sends a connection request.
	Connect(route Route, p ConnParams, handler func(ConnEvent)) (Conn, error)
}

// PD is a protection domain.
type PD interface {
	io.Closer
	// Register registers b, which the caller has checked to be mapped for the rights given.
	Register(b []byte, access verbs.Access) (MR, error)
	CreateQP(QPConfig) (QP, error)
	CreateAH(verbs.AHAttr) (AH, error)
}

// MR is a memory region. Close revokes it.
type MR interface {
	io.Closer
	Keys() (lkey, rkey verbs.Key)
}

// AH is an address handle.
type AH interface {
	io.Closer
	Handle() verbs.AHHandle
}

// CQ is a completion queue.
type CQ interface {
	io.Closer
	ID() uint32
	// Poll fills out with the oldest completions. It does not keep out. If patient, the caller has
	// nothing else to do, and it may wait for a fraction of a microsecond.
	Poll(out []verbs.Completion, patient bool) (int, error)
	Arm(solicitedOnly bool)
}

// QPConfig describes a new queue pair.
type QPConfig struct {
	Type           verbs.QPType
	SendCQ, RecvCQ CQ
	Cap            verbs.QPCap
	SignalAll      bool
}

// QP is a queue pair.
type QP interface {
	io.Closer
	Number() verbs.QPN
	Attr() verbs.QPAttr
	Modify(attr verbs.QPAttr, mask verbs.QPMask) error
	// Err says why the queue pair is in an error state.
	Err() error
	// PostSend and PostRecv return how many requests they took. They keep no reference to the
	// requests, their lists or their inline data, which may all be on the caller's stack.
	PostSend(wrs []verbs.SendWR) (int, error)
	PostRecv(wrs []verbs.RecvWR) (int, error)
}

// Route is a resolved address.
type Route struct {
	Local, Remote netip.AddrPort
	GID           verbs.GID
	MTU           verbs.MTU // The largest that the route carries.
}

// Listener is a claimed port.
type Listener interface {
	io.Closer
	Addr() netip.AddrPort
}

// ConnParams are what one end brings to a connection.
type ConnParams struct {
	cm.Params
	// KeepAlive has the device notice that the peer of an idle connection is gone.
	KeepAlive bool
}

// ConnEvent is a step in a connection's life.
type ConnEvent struct {
	Type ConnEventType
	Err  error // For all but Response and Established.
}

// ConnEventType is the kind of a ConnEvent.
type ConnEventType uint8

// The steps. Disconnected moves the queue pair to StateError.
const (
	Response     ConnEventType = iota // The peer accepted. Ready the queue pair, then call Establish.
	Established                       // The peer confirmed an Accept.
	Failed                            // The handshake ended without a connection.
	Disconnected                      // The peer closed the connection or is gone.
	Broken                            // The queue pair failed, and the peer has not been told.
)

// Conn is one end of a connection, from its request on. It does not own its queue pair: the
// caller readies that with the attributes from QPAttr.
type Conn interface {
	// Close rejects or disconnects, whichever fits. No event follows it.
	io.Closer
	LocalAddr() netip.AddrPort
	RemoteAddr() netip.AddrPort
	PrivateData() []byte
	// SetHandler is for the request callback, which must call it and nothing else.
	SetHandler(func(ConnEvent))
	QPAttr(ConnParams) verbs.QPAttr
	Accept(ConnParams) error
	Reject(reason verbs.RejectReason, privateData []byte) error
	Establish() error
}
