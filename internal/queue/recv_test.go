package queue_test

import (
	"errors"
	"testing"

	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/verbs"
)

func TestReceiveQueueLimits(t *testing.T) {
	q := queue.RecvQueue{Depth: 1, MaxSGE: 2}
	huge := verbs.RecvWR{SGL: []verbs.SGE{{Length: 1<<32 - 1}, {Length: 2}}}
	if err := q.Post(&verbs.RecvWR{SGL: make([]verbs.SGE, 3)}); !errors.Is(err, verbs.ErrInvalid) {
		t.Errorf("too many entries: %v", err)
	}
	if err := q.Post(&huge); err != nil || q.Front().Length != verbs.MaxMessage {
		t.Errorf("a buffer past the longest message: %v", err)
	}
	if err := q.Post(&huge); !errors.Is(err, verbs.ErrQueueFull) {
		t.Errorf("one too many: %v", err)
	}
}

func TestSolicitedAndFailedReceivesAreUrgent(t *testing.T) {
	cq := newCQ(4)
	q := queue.RecvQueue{CQ: cq.CQ, QPN: 9, Depth: 3}
	for id := range uint64(3) {
		if err := q.Post(&verbs.RecvWR{ID: id}); err != nil {
			t.Fatal(err)
		}
	}
	for want, end := range []func(){
		func() { q.Complete(verbs.Success, 0) }, func() { q.Complete(verbs.Success, verbs.WasSolicited) }, q.Flush,
	} {
		cq.Arm(true)
		if end(); cq.notices != want {
			t.Errorf("%d notices, want %d", cq.notices, want)
		}
	}
	cq.expect(t,
		verbs.Completion{ID: 0, Op: verbs.OpRecv, QPN: 9},
		verbs.Completion{ID: 1, Op: verbs.OpRecv, Flags: verbs.WasSolicited, QPN: 9},
		verbs.Completion{ID: 2, Op: verbs.OpRecv, Status: verbs.Flushed, QPN: 9})
}
