package transport

import "github.com/weft/weft/verbs"

// Outstanding reports whether the send queue holds any request.
func (q *QP) Outstanding() bool { return q.sq.Len() > 0 }

// Expected returns the PSN of the next request that the QP will carry out.
func (q *QP) Expected() verbs.PSN { return q.resp.expected }
