package rdma

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft/verbs"
)

// operationID marks the completions of a Conn's own requests.
const operationID = math.MaxUint64

// Write copies local to the peer's memory at remote. When it returns nil, the data is there.
func (c *Conn) Write(ctx context.Context, local verbs.SGE, remote verbs.Remote) error {
	return c.perform(ctx, verbs.SendWR{Op: verbs.OpWrite, Remote: remote}, local)
}

// Read fills local from the peer's memory at remote. The local region needs verbs.LocalWrite.
func (c *Conn) Read(ctx context.Context, local verbs.SGE, remote verbs.Remote) error {
	return c.perform(ctx, verbs.SendWR{Op: verbs.OpRead, Remote: remote}, local)
}

// Send sends local as one message. It waits for as long as the peer has no receive posted.
func (c *Conn) Send(ctx context.Context, local verbs.SGE) error {
	return c.perform(ctx, verbs.SendWR{Op: verbs.OpSend}, local)
}

// Recv receives one message into local, and returns its length. The local region needs
// verbs.LocalWrite. A message that does not fit breaks the connection.
func (c *Conn) Recv(ctx context.Context, local verbs.SGE) (int, error) {
	if err := takeTurn(ctx, c.recvTurn); err != nil {
		return 0, wrap("receive", err)
	}
	defer endTurn(c.recvTurn)
	if _, err := c.qp.PostRecv(verbs.RecvWR{ID: operationID, SGL: []verbs.SGE{local}}); err != nil {
		return 0, wrap("receive", err)
	}
	n, err := c.await(ctx, c.qp.recvCQ)
	return n, wrap("receive", err)
}

// FetchAdd atomically adds n to the peer's word at remote, and returns its earlier value.
func (c *Conn) FetchAdd(ctx context.Context, remote verbs.Remote, n uint64) (uint64, error) {
	return c.atomic(ctx, verbs.SendWR{Op: verbs.OpFetchAdd, Remote: remote, Add: n})
}

// CompareSwap atomically stores swap in the peer's word at remote if that equals compare, and
// returns its earlier value.
func (c *Conn) CompareSwap(ctx context.Context, remote verbs.Remote, compare, swap uint64) (uint64, error) {
	return c.atomic(ctx, verbs.SendWR{Op: verbs.OpCompareSwap, Remote: remote, Compare: compare, Swap: swap})
}

func takeTurn(ctx context.Context, turn chan struct{}) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func endTurn(turn chan struct{}) { <-turn }

func (c *Conn) perform(ctx context.Context, wr verbs.SendWR, local verbs.SGE) error {
	err := takeTurn(ctx, c.sendTurn)
	if err == nil {
		defer endTurn(c.sendTurn)
		err = c.post(ctx, wr, local)
	}
	return wrap(wr.Op.String(), err)
}

func (c *Conn) atomic(ctx context.Context, wr verbs.SendWR) (uint64, error) {
	if err := takeTurn(ctx, c.sendTurn); err != nil {
		return 0, wrap(wr.Op.String(), err)
	}
	defer endTurn(c.sendTurn)
	if c.result == nil {
		result, err := c.PD().Register(make([]byte, 8), verbs.LocalWrite)
		if err != nil {
			return 0, wrap(wr.Op.String(), err)
		}
		c.own(result)
		c.result = result
	}
	if err := c.post(ctx, wr, c.result.SGE(0, 8)); err != nil {
		return 0, wrap(wr.Op.String(), err)
	}
	return binary.NativeEndian.Uint64(c.result.Bytes()), nil
}

func (c *Conn) post(ctx context.Context, wr verbs.SendWR, local verbs.SGE) error {
	wr.ID, wr.Flags, wr.SGL = operationID, verbs.Signaled, []verbs.SGE{local}
	if _, err := c.qp.PostSend(wr); err != nil {
		return err
	}
	_, err := c.await(ctx, c.qp.sendCQ)
	return err
}

// await waits for the Conn's own request, and returns its length.
func (c *Conn) await(ctx context.Context, cq *CQ) (int, error) {
	var done [1]verbs.Completion
	var gaveUp error
	for done[0].ID != operationID {
		_, err := cq.Wait(ctx, done[:])
		switch {
		case err == nil:
		case gaveUp == nil && ctx.Err() != nil:
			// The flush ends the request, unless it has just completed.
			gaveUp, ctx = errors.Join(context.Cause(ctx), c.conn.Close()), context.WithoutCancel(ctx)
		default:
			return 0, err
		}
	}
	status := done[0].Status
	if status == verbs.Success {
		return int(done[0].Length), nil
	}
	switch cause := c.qp.Err(); {
	case gaveUp != nil:
		return 0, gaveUp
	case status == verbs.Flushed && c.Err() != nil:
		return 0, c.Err()
	case errors.Is(cause, status):
		return 0, cause
	case cause != nil:
		return 0, fmt.Errorf("%w: %w", status, cause)
	default:
		return 0, status
	}
}
