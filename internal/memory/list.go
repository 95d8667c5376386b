package memory

import "github.com/weft/weft/verbs"

// MaxSGE is the most entries in a scatter/gather list.
const MaxSGE = 32

// Piece is a contiguous part of a message.
type Piece struct {
	Bytes  []byte
	Region *Region // Nil for inline data.
}

// Resolve appends to pieces the n bytes that start offset bytes into the list sgl. It checks
// every entry that is not empty, in the range or not, so that a bad list fails before any of it
// is used. ExplainList says why it failed. Regions without contents give no pieces.
func (t *Table) Resolve(pieces []Piece, pd Domain, sgl []verbs.SGE, offset, n int, need verbs.Access) ([]Piece, bool) {
	for i := range sgl {
		e := &sgl[i]
		if e.Length == 0 {
			continue
		}
		r := t.Find(pd, e.LKey, e.Addr, uint64(e.Length), need)
		if r == nil {
			return pieces, false
		}
		take := min(int(e.Length)-offset, n)
		if take <= 0 {
			offset = max(offset-int(e.Length), 0)
			continue
		}
		if r.Bytes != nil {
			pieces = append(pieces, Piece{r.Slice(e.Addr+uint64(offset), take), r})
		}
		offset, n = 0, n-take
	}
	return pieces, true
}

// ExplainList says why Resolve refuses sgl.
func (t *Table) ExplainList(pd Domain, sgl []verbs.SGE, need verbs.Access) error {
	for _, e := range sgl {
		if err := t.Explain(pd, e.LKey, e.Addr, uint64(e.Length), need); e.Length > 0 && err != nil {
			return err
		}
	}
	return nil
}

// Scatter copies src into pieces, which are as long in all. With ends, it does so as Land does.
func Scatter(pieces []Piece, src []byte, ends bool) {
	for i := range pieces {
		dst := pieces[i].Bytes
		Store(dst, src[:len(dst)], ends && i == len(pieces)-1)
		src = src[len(dst):]
	}
}

// Gather copies pieces into dst, which is as long. With ends, it does so as Land does.
func Gather(dst []byte, pieces []Piece, ends bool) {
	for i := range pieces {
		src := pieces[i].Bytes
		Store(dst[:len(src)], src, ends && i == len(pieces)-1)
		dst = dst[len(src):]
	}
}
