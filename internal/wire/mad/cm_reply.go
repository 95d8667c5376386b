package mad

import "github.com/weft/weft/verbs"

// The room for private data in the messages that answer a REQ or REP.
const (
	MRADataSize = 222
	REJDataSize = 148
	REPDataSize = 196
	RTUDataSize = 224
)

// MRA says that a message arrived and that its answer will be late (IBA volume 1, section 12.6.6).
type MRA struct {
	CommIDs
	Subject        Subject
	ServiceTimeout Timeout // How much longer to wait.
	PrivateData    [MRADataSize]byte
}

// Attribute returns AttrMRA.
func (*MRA) Attribute() Attribute { return AttrMRA }

func (m *MRA) encode(p []byte) {
	putIDs(p, m.CommIDs)
	p[8], p[9] = byte(m.Subject)<<6, byte(m.ServiceTimeout)<<3
	copy(p[10:], m.PrivateData[:])
}

func (m *MRA) decode(p []byte) {
	m.CommIDs = getIDs(p)
	m.Subject, m.ServiceTimeout = Subject(p[8]>>6), Timeout(p[9]>>3)
	copy(m.PrivateData[:], p[10:])
}

const maxREJInfo = 72

// REJ refuses or abandons a connection (IBA volume 1, section 12.6.7).
type REJ struct {
	CommIDs
	Subject Subject
	Reason  verbs.RejectReason
	// Info is the additional reject information, up to 72 bytes. With verbs.RejectTimeout it is
	// the GUID of the sender's adapter, by which Linux finds the connection.
	Info        []byte
	PrivateData [REJDataSize]byte
}

// Attribute returns AttrREJ.
func (*REJ) Attribute() Attribute { return AttrREJ }

func (m *REJ) encode(p []byte) {
	putIDs(p, m.CommIDs)
	n := copy(p[12:12+maxREJInfo], m.Info)
	p[8], p[9] = byte(m.Subject)<<6, byte(n)<<1
	be.PutUint16(p[10:], uint16(m.Reason))
	copy(p[84:], m.PrivateData[:])
}

func (m *REJ) decode(p []byte) {
	m.CommIDs = getIDs(p)
	m.Subject = Subject(p[8] >> 6)
	m.Reason = verbs.RejectReason(be.Uint16(p[10:]))
	m.Info = append([]byte(nil), p[12:12+min(p[9]>>1, maxREJInfo)]...)
	copy(m.PrivateData[:], p[84:])
}

// FailoverUnsupported in a REP takes the connection but not its alternate path.
const FailoverUnsupported = 1

// REP accepts a REQ (IBA volume 1, section 12.6.8).
type REP struct {
	CommIDs
	GUID uint64 // Of the sender's adapter.
	QKey verbs.QKey
	QPN  verbs.QPN
	PSN  verbs.PSN // The first that the sender expects to receive.

	ResponderResources uint8   // Reads and atomics that the sender serves at once.
	InitiatorDepth     uint8   // Those that it keeps outstanding.
	RNRRetry           uint8   // For the receiver's queue pair.
	AckDelay           Timeout // The longest that the sender's adapter takes to acknowledge.
	Failover           uint8   // 0 if the alternate path is accepted, or there is none.
	FlowControl        bool
	SRQ                bool

	PrivateData [REPDataSize]byte
}

// Attribute returns AttrREP.
func (*REP) Attribute() Attribute { return AttrREP }

func (m *REP) encode(p []byte) {
	putIDs(p, m.CommIDs)
	be.PutUint32(p[8:], uint32(m.QKey))
	put24(p[12:], uint32(m.QPN))
	put24(p[20:], uint32(m.PSN))
	p[24], p[25] = m.ResponderResources, m.InitiatorDepth
	p[26] = byte(m.AckDelay)<<3 | m.Failover&3<<1 | bit(m.FlowControl)
	p[27] = m.RNRRetry<<5 | bit(m.SRQ)<<4
	be.PutUint64(p[28:], m.GUID)
	copy(p[36:], m.PrivateData[:])
}

func (m *REP) decode(p []byte) {
	m.CommIDs = getIDs(p)
	m.QKey = verbs.QKey(be.Uint32(p[8:]))
	m.QPN = verbs.QPN(get24(p[12:]))
	m.PSN = verbs.PSN(get24(p[20:]))
	m.ResponderResources, m.InitiatorDepth = p[24], p[25]
	m.AckDelay, m.Failover, m.FlowControl = Timeout(p[26]>>3), p[26]>>1&3, p[26]&1 != 0
	m.RNRRetry, m.SRQ = p[27]>>5, p[27]&0x10 != 0
	m.GUID = be.Uint64(p[28:])
	copy(m.PrivateData[:], p[36:])
}

// RTU answers a REP: the connection is ready to use (IBA volume 1, section 12.6.9).
type RTU struct {
	CommIDs
	PrivateData [RTUDataSize]byte
}

// Attribute returns AttrRTU.
func (*RTU) Attribute() Attribute { return AttrRTU }

func (m *RTU) encode(p []byte) {
	putIDs(p, m.CommIDs)
	copy(p[8:], m.PrivateData[:])
}

func (m *RTU) decode(p []byte) {
	m.CommIDs = getIDs(p)
	copy(m.PrivateData[:], p[8:])
}
