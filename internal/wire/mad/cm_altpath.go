package mad

// LAP proposes an alternate path (IBA volume 1, section 12.8). It holds only what a refusal needs.
type LAP struct {
	CommIDs
}

// Attribute returns AttrLAP.
func (*LAP) Attribute() Attribute { return AttrLAP }

func (m *LAP) encode(p []byte) { putIDs(p, m.CommIDs) }
func (m *LAP) decode(p []byte) { m.CommIDs = getIDs(p) }

// APRStatus is the verdict on a LAP.
type APRStatus uint8

// The verdicts that refuse any path.
const (
	APRInvalidCommID APRStatus = 1
	APRUnsupported   APRStatus = 2
)

// APR answers a LAP.
type APR struct {
	CommIDs
	Status APRStatus
}

// Attribute returns AttrAPR.
func (*APR) Attribute() Attribute { return AttrAPR }

func (m *APR) encode(p []byte) {
	putIDs(p, m.CommIDs)
	p[9] = byte(m.Status)
}

func (m *APR) decode(p []byte) { m.CommIDs, m.Status = getIDs(p), APRStatus(p[9]) }
