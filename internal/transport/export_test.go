package transport

// Acknowledged returns how many of q's packets the peer has acknowledged.
func (q *QP) Acknowledged() uint64 { return q.req.unacked }
