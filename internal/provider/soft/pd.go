//go:build linux

package soft

import (
	"github.com/weft/weft/internal/mapped"
	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

type pd struct {
	dev    *Device
	domain memory.Domain
}

func (d *Device) newID() uint32 {
	d.lastID++
	return d.lastID
}

// AllocPD implements provider.Device.
func (d *Device) AllocPD() (provider.PD, error) {
	p := &pd{dev: d}
	return p, d.control(func() error {
		p.domain = memory.Domain(d.newID())
		return nil
	})
}

func (p *pd) Close() error { return nil }

// mr is a region. Holding its bytes pins them, since Go does not move what is on the heap.
type mr struct {
	dev     *Device
	region  *memory.Region
	segment *mapped.Segment // Nil for memory that Weft did not allocate.
}

func (p *pd) Register(b []byte, access verbs.Access) (provider.MR, error) {
	d := p.dev
	m := &mr{dev: d, region: memory.NewRegion(p.domain, b, access)}
	return m, d.control(func() error {
		if err := d.port.Memory.Add(m.region); err != nil {
			return err
		}
		if m.segment = mapped.Hold(b); m.segment != nil {
			d.link.Share(m.region, m.segment)
		}
		return nil
	})
}

// Region returns the region that has a key, or nil.
func (d *Device) Region(key verbs.Key) *memory.Region { return d.port.Memory.Lookup(key) }

func (m *mr) Keys() (lkey, rkey verbs.Key) { return m.region.Key, m.region.Key }

func (m *mr) Close() error {
	var revocation Revocation
	err := m.dev.control(func() error {
		if m.dev.port.Memory.Remove(m.region); m.segment != nil {
			revocation = m.dev.link.Revoke(m.region)
			m.segment.Release()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return revocation.Wait()
}

type ah struct {
	dev    *Device
	handle verbs.AHHandle
	domain memory.Domain
	gid    verbs.GID
}

func (p *pd) CreateAH(attr verbs.AHAttr) (provider.AH, error) {
	d := p.dev
	a := &ah{dev: d, domain: p.domain, gid: attr.GID}
	return a, d.control(func() error {
		if err := d.link.Reach(attr.GID); err != nil {
			return err
		}
		a.handle = verbs.AHHandle(d.newID())
		d.ahs[a.handle] = a
		return nil
	})
}

func (a *ah) Handle() verbs.AHHandle { return a.handle }

func (a *ah) Close() error {
	return a.dev.control(func() error {
		delete(a.dev.ahs, a.handle)
		return nil
	})
}
