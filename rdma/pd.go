package rdma

import (
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/verbs"
)

// PD is a protection domain. A queue pair, and so its peer, reaches only the regions of its own domain.
type PD struct {
	pd  *device.PD
	dev *Device
}

// AllocPD makes a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	pd, err := d.dev.AllocPD()
	if err != nil {
		return nil, wrap("allocate protection domain", err)
	}
	return &PD{pd, d}, nil
}

// Device returns the domain's device.
func (p *PD) Device() *Device { return p.dev }

// Close closes the domain. It fails with verbs.ErrBusy while anything made from it is open.
func (p *PD) Close() error { return wrap("close protection domain", p.pd.Close()) }

// AH is an address handle: the way to a remote port, for UD queue pairs.
type AH struct{ ah *device.AH }

// CreateAH makes an address handle. To answer a datagram, take the GID from verbs.GRH's Source.
func (p *PD) CreateAH(attr verbs.AHAttr) (*AH, error) {
	ah, err := p.pd.CreateAH(attr)
	if err != nil {
		return nil, wrap("create address handle", err)
	}
	return &AH{ah}, nil
}

// To returns the destination of a queue pair at the handle's port, for verbs.SendWR's To.
func (a *AH) To(qpn verbs.QPN, qkey verbs.QKey) verbs.Destination {
	return verbs.Destination{AH: a.ah.Handle, QPN: qpn, QKey: qkey}
}

// Close closes the handle. Sends that use it must have completed.
func (a *AH) Close() error { return wrap("close address handle", a.ah.Close()) }
