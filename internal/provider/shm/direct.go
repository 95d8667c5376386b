//go:build linux

package shm

import (
	"github.com/weft/weft/internal/mapped"
	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/verbs"
)

// remoteSegment is this process's mapping of a peer's segment.
type remoteSegment struct {
	id      uint64
	bytes   []byte
	regions int
}

// remoteRegion is a region that a peer has granted. It is dropped only once its cell has
// changed, so a stale pointer to it fails the check before it reaches the bytes.
type remoteRegion struct {
	memory.Region
	cell    cell
	segment *remoteSegment
}

// qpGrant is leave to act directly through the peer's queue pair.
type qpGrant struct {
	cell   cell
	domain memory.Domain
	access verbs.Access
}

func (in *inbound) alive(c cell) bool {
	return c.Serial != 0 && in.cells[c.Index%cellCount].Load() == c.Serial
}

// enter announces a copy under two grants, and reports whether both still hold.
func (in *inbound) enter(qp, region cell) bool {
	in.using.Store(uint64(qp.Index)<<32 | uint64(region.Index))
	if in.alive(qp) && in.alive(region) {
		return true
	}
	in.leave()
	return false
}

func (in *inbound) leave() { in.using.Store(0) }

// addRegion maps a granted region. If it cannot, the channel must end: references to it would be lost for ever.
func (in *inbound) addRegion(n *note, fd int) bool {
	if old := in.regions[n.Key]; old != nil {
		if in.alive(old.cell) {
			return false
		}
		in.dropRegion(old)
	}
	s := in.segments[n.Segment]
	if s == nil {
		bytes, err := mapped.Map(fd)
		if err != nil {
			return false
		}
		s = &remoteSegment{id: n.Segment, bytes: bytes}
		in.segments[s.id] = s
	}
	s.regions++
	r := &remoteRegion{cell: n.Cell, segment: s, Region: memory.Region{
		Key: n.Key, Domain: n.Domain, Access: n.Access, Addr: n.Addr, Length: n.Length,
	}}
	if size := uint64(len(s.bytes)); n.Offset > size || n.Length > size-n.Offset {
		in.dropRegion(r)
		return false
	}
	r.Bytes, in.regions[n.Key] = s.bytes[n.Offset:][:n.Length], r
	return true
}

func (in *inbound) dropRegion(r *remoteRegion) {
	delete(in.regions, r.Key)
	s := r.segment
	if s.regions--; s.regions == 0 {
		delete(in.segments, s.id)
		_ = mapped.Unmap(s.bytes) // It is a whole mapping.
	}
}

// dropRevoked lets go of the memory that the peer has taken back.
func (in *inbound) dropRevoked() {
	for _, r := range in.regions {
		if !in.alive(r.cell) {
			in.dropRegion(r)
		}
	}
}

func (l *link) addGrant(in *inbound, n *note) {
	qp := l.dev.Target(&in.peer.gid, n.To)
	if qp == nil || qp.Engine().Attr().DestQPN != n.From {
		return
	}
	if r, ok := qp.Route().(*route); ok {
		r.grant = qpGrant{n.Cell, n.Domain, n.Access}
	}
}

// enterReference returns the payload that src names, to be followed by leave, or else nil.
func (l *link) enterReference(in *inbound, src *source) []byte {
	r := in.regions[src.key]
	if r == nil || !in.alive(r.cell) {
		l.readNotes(in) // A grant is sent ahead of its first reference.
		r = in.regions[src.key]
	}
	if r == nil || !r.Holds(src.addr, uint64(src.size)) || !in.enter(src.qp, r.cell) {
		return nil
	}
	return r.Slice(src.addr, src.size)
}

// Enter implements transport.Shortcut.
func (r *route) Enter(key verbs.Key, addr uint64, n int, need verbs.Access) []byte {
	in, region := r.peer.in, r.region
	if in == nil || r.grant.access&need == 0 {
		return nil
	}
	if region == nil || region.Key != key {
		if region = in.regions[key]; region == nil {
			return nil
		}
		r.region = region
	}
	if region.Domain != r.grant.domain || region.Access&need == 0 || !region.Holds(addr, uint64(n)) {
		return nil
	}
	if !in.enter(r.grant.cell, region.cell) {
		r.region = nil
		return nil
	}
	return region.Slice(addr, n)
}

// Leave implements transport.Shortcut.
func (r *route) Leave() {
	r.peer.in.leave()
	if o := r.peer.out; o.watching.Load() != 0 && o.watching.Swap(0) != 0 {
		o.ring()
	}
}
