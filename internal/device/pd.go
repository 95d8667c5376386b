package device

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/mapped"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

// PD is a protection domain.
type PD struct {
	node
	dev *Device
	pd  provider.PD
}

// AllocPD makes a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	p := &PD{dev: d}
	return p, p.open(d.tree, "protection domain", func() (_ io.Closer, err error) {
		p.pd, err = d.Device.AllocPD()
		return p.pd, err
	}, &d.node)
}

// Close closes the domain, unless something made from it is open.
func (p *PD) Close() error { return p.close(false) }

// CloseAll closes the domain, and all that was made from it.
func (p *PD) CloseAll() error { return p.close(true) }

// MR is a memory region.
type MR struct {
	node
	dev        *Device
	Bytes      []byte
	LKey, RKey verbs.Key

	mr       provider.MR
	waiters  sync.RWMutex // Each Wait holds it for reading.
	closed   bool         // Guarded by waiters.
	byPacket atomic.Bool  // A packet made the last change that a Wait polled for.
}

// mrCloser is what the node closes.
type mrCloser struct{ *MR }

// Close first lets the waiters leave, since the program may unmap their word once it returns.
func (m mrCloser) Close() error {
	m.waiters.Lock()
	m.closed = true
	m.waiters.Unlock()
	return m.mr.Close()
}

// Register registers b.
func (p *PD) Register(b []byte, access verbs.Access) (*MR, error) {
	if unknown := access &^ (verbs.LocalWrite | verbs.RemoteAll); unknown != 0 {
		return nil, fmt.Errorf("%w: unknown access flags %#x", verbs.ErrInvalid, uint32(unknown))
	}
	if access&(verbs.RemoteWrite|verbs.RemoteAtomic) != 0 {
		access |= verbs.LocalWrite
	}
	if err := mapped.Touch(b, access&verbs.LocalWrite != 0); err != nil {
		return nil, err
	}
	m := &MR{dev: p.dev, Bytes: b}
	return m, m.open(p.tree, "memory region", func() (_ io.Closer, err error) {
		if m.mr, err = p.pd.Register(b, access); err == nil {
			m.LKey, m.RKey = m.mr.Keys()
		}
		return mrCloser{m}, err
	}, &p.node)
}

// Close revokes the region.
func (m *MR) Close() error { return m.close(false) }

// AH is an address handle.
type AH struct {
	node
	Handle verbs.AHHandle
}

// CreateAH makes an address handle.
func (p *PD) CreateAH(attr verbs.AHAttr) (*AH, error) {
	a := new(AH)
	return a, a.open(p.tree, "address handle", func() (io.Closer, error) {
		ah, err := p.pd.CreateAH(attr)
		if err == nil {
			a.Handle = ah.Handle()
		}
		return ah, err
	}, &p.node)
}

// Close closes the handle.
func (a *AH) Close() error { return a.close(false) }
