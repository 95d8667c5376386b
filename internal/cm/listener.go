package cm

import (
	"fmt"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/verbs"
)

const defaultBacklog = 1024

var errListenerClosed = fmt.Errorf("listener: %w", verbs.ErrClosed)

// Listener takes the requests for one port.
type Listener struct {
	engine    *Engine
	port      uint16
	backlog   int
	request   func(*Conn)
	undecided connSet
}

// Listen passes each new request for port to request, which calls SetHandler at once, and Accept
// or Reject then or later. While backlog requests are undecided, further ones are rejected; a
// backlog below 1 means 1024.
func (e *Engine) Listen(port uint16, backlog int, request func(*Conn)) (*Listener, error) {
	if e.listeners[port] != nil {
		return nil, fmt.Errorf("listen on port %d: %w", port, verbs.ErrAddrInUse)
	}
	if backlog < 1 {
		backlog = defaultBacklog
	}
	l := &Listener{engine: e, port: port, backlog: backlog, request: request, undecided: connSet{}}
	e.listeners[port] = l
	return l, nil
}

// Close frees the port and rejects the undecided requests, which get Failed with an error that
// wraps verbs.ErrClosed. Accepted connections go on. Closing again does nothing.
func (l *Listener) Close(now mono.Time) {
	if l.engine.listeners[l.port] != l {
		return
	}
	delete(l.engine.listeners, l.port)
	for _, c := range l.undecided.sorted() {
		if c.state == requestReceived { // An earlier one's handler may have decided it.
			c.sendREJ(verbs.RejectNoListener, nil)
			c.fail(now, errListenerClosed)
		}
	}
}
