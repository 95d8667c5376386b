package mad

import "github.com/weft/weft/verbs"

// The room for private data in the messages that end a connection.
const (
	DREQDataSize = 220
	DREPDataSize = 224
)

// DREQ ends a connection (IBA volume 1, section 12.6.10).
type DREQ struct {
	CommIDs
	QPN         verbs.QPN // The receiver's.
	PrivateData [DREQDataSize]byte
}

// Attribute returns AttrDREQ.
func (*DREQ) Attribute() Attribute { return AttrDREQ }

func (m *DREQ) encode(p []byte) {
	putIDs(p, m.CommIDs)
	put24(p[8:], uint32(m.QPN))
	copy(p[12:], m.PrivateData[:])
}

func (m *DREQ) decode(p []byte) {
	m.CommIDs = getIDs(p)
	m.QPN = verbs.QPN(get24(p[8:]))
	copy(m.PrivateData[:], p[12:])
}

// DREP answers a DREQ (IBA volume 1, section 12.6.11).
type DREP struct {
	CommIDs
	PrivateData [DREPDataSize]byte
}

// Attribute returns AttrDREP.
func (*DREP) Attribute() Attribute { return AttrDREP }

func (m *DREP) encode(p []byte) {
	putIDs(p, m.CommIDs)
	copy(p[8:], m.PrivateData[:])
}

func (m *DREP) decode(p []byte) {
	m.CommIDs = getIDs(p)
	copy(m.PrivateData[:], p[8:])
}
