package verbs

// DeviceInfo names a device that can be opened.
type DeviceInfo struct {
	Name        string `json:"name"`
	Provider    string `json:"provider"`
	Description string `json:"description"`
}

// DeviceAttr describes an open device and its limits. A request past a limit fails with ErrInvalid.
type DeviceAttr struct {
	DeviceInfo
	GID   GID
	MTU   MTU // The largest that the port takes. A route may allow less.
	PKeys []PKey

	MaxQP    int
	MaxCap   QPCap // The largest queues.
	MaxCQE   int   // The deepest completion queue.
	MaxReads int   // The most for QPAttr.MaxReads and MaxPeerReads.
}

// Counters count what a device has done since it was opened.
type Counters struct {
	PacketsSent     uint64 `json:"packets_sent"`
	PacketsReceived uint64 `json:"packets_received"`
	BytesSent       uint64 `json:"bytes_sent"`     // Payload, with resent packets.
	BytesReceived   uint64 `json:"bytes_received"` // Payload, with duplicates.
	DirectBytes     uint64 `json:"direct_bytes"`   // Moved straight to or from a peer's memory, with no packet.

	Retransmitted   uint64 `json:"retransmitted"`     // Packets sent or asked for again.
	Timeouts        uint64 `json:"timeouts"`          // Acknowledgements that were overdue.
	Duplicates      uint64 `json:"duplicates"`        // Requests that had been carried out before.
	SeqNAKsSent     uint64 `json:"seq_naks_sent"`     // Gaps seen in a peer's requests.
	SeqNAKsReceived uint64 `json:"seq_naks_received"` // Gaps that a peer saw in ours.
	RNRNAKsSent     uint64 `json:"rnr_naks_sent"`
	RNRNAKsReceived uint64 `json:"rnr_naks_received"`
	Forwarded       uint64 `json:"forwarded"` // Packets passed to another process on the same address.

	// The rest count packets that were dropped.

	Malformed      uint64 `json:"malformed"`
	BadICRC        uint64 `json:"bad_icrc"`
	UnknownQP      uint64 `json:"unknown_qp"` // For a queue pair that is absent, not ready or connected elsewhere.
	PKeyViolations uint64 `json:"pkey_violations"`
	QKeyViolations uint64 `json:"qkey_violations"`
	NoReceive      uint64 `json:"no_receive"`   // Datagrams that found no receive posted.
	SocketDrops    uint64 `json:"socket_drops"` // The kernel found a receive buffer full.
	SendDrops      uint64 `json:"send_drops"`   // The link would not take them.
	Injected       uint64 `json:"injected"`     // Packets that Faults dropped, damaged, repeated or reordered.
}

// Event reports something that no completion can.
type Event struct {
	Type  EventType
	QPN   QPN    // For events of a queue pair.
	CQ    uint32 // For events of a completion queue: its ID.
	Cause error  // For errors: what happened, in detail.
}

// EventType is the kind of an Event.
type EventType uint8

// The events. Those that report an error leave the queue pair in StateError.
const (
	EventCQOverrun      EventType = iota + 1 // A completion found its queue full.
	EventQPFatal                             // A queue pair failed with no request to report it.
	EventQPRequestError                      // The peer sent an invalid request.
	EventQPAccessError                       // The peer used a wrong key, range or right.
	EventEstablished                         // The first packet reached a queue pair in StateRTR.
	EventSQDrained                           // A queue pair in StateSQD has no request under way.
)

var eventNames = []string{
	"", "completion queue overrun", "queue pair failed", "invalid request from peer",
	"access violation by peer", "communication established", "send queue drained",
}

// String returns the event in words.
func (t EventType) String() string { return name(eventNames, "EventType", t) }
