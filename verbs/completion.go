package verbs

// Completion reports the end of a work request. Unless Status is Success, only ID, Status, Op
// and QPN have meaning.
type Completion struct {
	ID     uint64
	Status Status
	Op     Opcode
	Flags  CompletionFlags
	Length uint32 // Bytes moved. For a datagram it includes the GRH.
	Imm    uint32 // With HasImm.
	QPN    QPN    // The local queue pair.
	SrcQPN QPN    // For receives: the sender's queue pair.
}

// Err returns nil for a success, and otherwise the Status.
func (c *Completion) Err() error {
	if c.Status == Success {
		return nil
	}
	return c.Status
}

// CompletionFlags say what came with a received message.
type CompletionFlags uint8

// The flags.
const (
	HasImm       CompletionFlags = 1 << iota // Imm is set.
	HasGRH                                   // The buffer starts with a GRH.
	WasSolicited                             // The sender set Solicited.
)

// Status is the outcome of a work request. It is an error too, for use with errors.Is.
type Status uint8

// The outcomes, numbered as in libibverbs. After any failure an RC queue pair is in StateError,
// and its other requests are flushed.
const (
	Success              Status = 0
	LocalLengthError     Status = 1  // A message is longer than its receive buffer, or a datagram than the MTU.
	LocalOperationError  Status = 2  // The device cannot carry out the request; rdma.QP's Err says why.
	LocalProtectionError Status = 4  // An SGE has a wrong key, range or right.
	Flushed              Status = 5  // The queue pair entered StateError first.
	BadResponse          Status = 7  // The peer's answer does not fit the request.
	RemoteInvalidRequest Status = 9  // The peer's buffer is too short, the MTUs differ or an atomic is misaligned.
	RemoteAccessError    Status = 10 // The peer refused the key, range or right.
	RemoteOperationError Status = 11 // The peer could not use its own receive buffer.
	RetryExceeded        Status = 12 // The peer does not answer.
	RNRRetryExceeded     Status = 13 // The peer posted no receive in time.
)

var statusNames = []string{
	Success:              "success",
	LocalLengthError:     "local length error",
	LocalOperationError:  "local operation error",
	LocalProtectionError: "local protection error",
	Flushed:              "work request flushed",
	BadResponse:          "bad response",
	RemoteInvalidRequest: "remote invalid request",
	RemoteAccessError:    "remote access error",
	RemoteOperationError: "remote operation error",
	RetryExceeded:        "transport retries exceeded",
	RNRRetryExceeded:     "receiver-not-ready retries exceeded",
}

// String returns the outcome in words.
func (s Status) String() string { return name(statusNames, "Status", s) }

// Error is the same as String.
func (s Status) Error() string { return s.String() }
