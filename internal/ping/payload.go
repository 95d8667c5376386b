package ping

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// fill writes the data of ping number seq. It is printable text that ends in its only zero byte,
// because rping's server prints the data as a C string, and echoes no more than that string. The
// text does not repeat, so a packet that lands in the wrong place shows.
func fill(data []byte, seq int) {
	const alphabet = "0123456789abcdefghijklmnopqrstuv"
	random := rand.NewPCG(uint64(seq), 0)
	for i := copy(data, "weft "+strconv.Itoa(seq)+" "); i < len(data); i++ {
		data[i] = alphabet[random.Uint64()%uint64(len(alphabet))]
	}
	data[len(data)-1] = 0
}

// spoil sets every byte to one that fill never writes, so a byte that the server skips shows.
func spoil(data []byte) {
	for i := range data {
		data[i] = 0xff
	}
}

// compare reports the first difference between two slices of one length.
func compare(sent, echo []byte) error {
	if bytes.Equal(sent, echo) {
		return nil
	}
	i := 0
	for sent[i] == echo[i] {
		i++
	}
	return fmt.Errorf("%w: byte %d of %d is %#02x, not %#02x", ErrMismatch, i, len(sent), echo[i], sent[i])
}
