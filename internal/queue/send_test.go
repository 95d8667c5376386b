package queue_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/verbs"
)

func newSendQueue(cq *watchedCQ) *queue.SendQueue {
	return &queue.SendQueue{CQ: cq.CQ, QPN: 9, Depth: 4, MaxSGE: 2, MaxInline: 4}
}

func post(t *testing.T, q *queue.SendQueue, wrs ...verbs.SendWR) {
	t.Helper()
	for i := range wrs {
		if err := q.Post(&wrs[i]); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBadSendIsRefusedWithItsCause(t *testing.T) {
	for cause, wr := range map[string]verbs.SendWR{
		"cannot be posted": {Op: verbs.OpRecv},
		"MaxSendSGE":       {SGL: make([]verbs.SGE, 3)},
		"no inline":        {Op: verbs.OpRead, Inline: []byte{1}},
		"both":             {SGL: make([]verbs.SGE, 1), Inline: []byte{1}},
		"MaxInline":        {Inline: make([]byte, 5)},
		"2 GiB":            {SGL: []verbs.SGE{{Length: 1<<32 - 1}, {Length: 2}}},
		"needs 8 bytes":    {Op: verbs.OpFetchAdd, SGL: []verbs.SGE{{Length: 4}}},
	} {
		q := newSendQueue(newCQ(4))
		if err := q.Post(&wr); !errors.Is(err, verbs.ErrInvalid) || !strings.Contains(err.Error(), cause) || q.Len() != 0 {
			t.Errorf("got %v, want a refusal that mentions %q", err, cause)
		}
	}
}

func TestSendQueueHoldsDepthRequests(t *testing.T) {
	q := newSendQueue(newCQ(4))
	post(t, q, make([]verbs.SendWR, 4)...)
	if err := q.Post(&verbs.SendWR{}); !errors.Is(err, verbs.ErrQueueFull) {
		t.Errorf("one too many: %v", err)
	}
	q.Complete()
	post(t, q, verbs.SendWR{SGL: []verbs.SGE{{Length: verbs.MaxMessage}}})
}

func TestSlotKeepsItsOwnCopyAndNothingOfTheLast(t *testing.T) {
	q := newSendQueue(newCQ(16))
	list := []verbs.SGE{{Addr: 1, Length: 2}, {Addr: 3, Length: 4}}
	wrs := []verbs.SendWR{{Inline: []byte("abcd")}, {SGL: list}, {SGL: list[1:]}, {}, {Inline: []byte("x")}}
	for _, want := range slices.Repeat(wrs, 2) {
		wr := verbs.SendWR{SGL: slices.Clone(want.SGL), Inline: slices.Clone(want.Inline)}
		post(t, q, wr)
		clear(wr.SGL)
		clear(wr.Inline)
		if w := q.Front(); !slices.Equal(w.SGL.Entries(), want.SGL) || !bytes.Equal(w.Inline, want.Inline) || w.Status != verbs.Success {
			t.Fatalf("the slot holds %+v, want %+v", w, want)
		}
		q.Flush()
		q.CQ.Poll(make([]verbs.Completion, 1))
	}
}

func TestUnsignalledSendCompletesOnlyIfItFails(t *testing.T) {
	cq := newCQ(8)
	q := newSendQueue(cq)
	post(t, q, verbs.SendWR{ID: 1}, verbs.SendWR{ID: 2, Op: verbs.OpWrite, Flags: verbs.Signaled, Inline: []byte("abc")},
		verbs.SendWR{ID: 3}, verbs.SendWR{ID: 4})
	q.Complete()
	q.Complete()
	q.At(q.Head() + 1).Status = verbs.RemoteAccessError
	q.Flush()
	q.SignalAll = true
	post(t, q, verbs.SendWR{ID: 5})
	q.Complete()
	cq.expect(t,
		verbs.Completion{ID: 2, Op: verbs.OpWrite, Length: 3, QPN: 9}, verbs.Completion{ID: 3, Status: verbs.Flushed, QPN: 9},
		verbs.Completion{ID: 4, Status: verbs.RemoteAccessError, QPN: 9}, verbs.Completion{ID: 5, QPN: 9})
}
