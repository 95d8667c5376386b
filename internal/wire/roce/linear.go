package roce

import "hash/crc32"

// A CRC register holds a polynomial over GF(2) modulo the generator, with x^0 in bit 31 and x^31
// in bit 0. Taking in a byte adds it to the low eight bits and then multiplies by x^8. All of that
// is linear, so each byte of a message adds a term that depends only on its value and its place.

// one is the polynomial 1.
const one = 1 << 31

// advance returns r times x^(8n): the register after n zero bytes or, if n is negative, before them.
func advance(r uint32, n int) uint32 {
	for range 8 * n {
		r = r>>1 ^ crc32.IEEE&-(r&1)
	}
	for range -8 * n {
		carried := r >> 31 // Only the generator sets x^0 on the way forward.
		r = (r^crc32.IEEE&-carried)<<1 | carried
	}
	return r
}

// byteTerms gives, for each value of a byte, what it adds to the register at some point.
type byteTerms [256]uint32

// newByteTerms returns the terms at the point n bytes after the byte's start.
func newByteTerms(n int) (t byteTerms) {
	for bit := 1; bit < len(t); bit <<= 1 {
		term := advance(uint32(bit), n)
		for lower := range bit {
			t[bit|lower] = term ^ t[lower]
		}
	}
	return t
}

// fieldTerms is byteTerms for a big-endian 16-bit field.
type fieldTerms struct{ high, low byteTerms }

func newFieldTerms(n int) fieldTerms { return fieldTerms{newByteTerms(n), newByteTerms(n - 1)} }

func (t *fieldTerms) of(v uint16) uint32 { return t.high[v>>8] ^ t.low[byte(v)] }

// overflowTerms reduce the four bytes of a product that lie at x^32 and above.
var overflowTerms = [4]byteTerms{newByteTerms(4), newByteTerms(3), newByteTerms(2), newByteTerms(1)}

// multiply returns a times b modulo the generator.
func multiply(a, b uint32) uint32 {
	// An integer product of every fourth bit sums at most eight ones in a column, so its carries
	// stay in the three bits between columns and can be masked off.
	const m = 0x1111111111111111
	x, y := uint64(a), uint64(b)
	x0, x1, x2, x3 := x&m, x&(m<<1), x&(m<<2), x&(m<<3)
	y0, y1, y2, y3 := y&m, y&(m<<1), y&(m<<2), y&(m<<3)
	p := (x0*y0^x1*y3^x2*y2^x3*y1)&m |
		(x0*y1^x1*y0^x2*y3^x3*y2)&(m<<1) |
		(x0*y2^x1*y1^x2*y0^x3*y3)&(m<<2) |
		(x0*y3^x1*y2^x2*y1^x3*y0)&(m<<3)
	p <<= 1 // This moves x^0 from bit 62 to bit 63.
	t := &overflowTerms
	return uint32(p>>32) ^ t[0][byte(p)] ^ t[1][byte(p>>8)] ^ t[2][byte(p>>16)] ^ t[3][byte(p>>24)]
}

// powers returns first times each of the first 256 powers of ratio.
func powers(first, ratio uint32) (t [256]uint32) {
	for i := range t {
		t[i], first = first, multiply(first, ratio)
	}
	return t
}
