package ping

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/weft/weft/rdma"
	"github.com/weft/weft/verbs"
)

// Client is a connection to a ping server, for one goroutine at a time.
type Client struct {
	// Timeout limits each ping. Zero is no limit.
	Timeout time.Duration

	channel      *channel
	source, sink *rdma.MR
	sent         int
}

// CheckSize reports a size that a ping cannot have.
func CheckSize(size int) error {
	if size < 1 || size > MaxSize {
		return fmt.Errorf("%w: a ping has 1 to %d bytes, not %d", verbs.ErrInvalid, MaxSize, size)
	}
	return nil
}

// Dial connects to the server at address, for pings of size bytes.
func Dial(ctx context.Context, dev *rdma.Device, address string, size int) (*Client, error) {
	if err := CheckSize(size); err != nil {
		return nil, err
	}
	ch, err := openChannel(ctx, dev, func(ctx context.Context, opts *rdma.ConnOptions) (*rdma.Conn, error) {
		return dev.Dial(ctx, address, opts)
	})
	if err != nil {
		return nil, err
	}
	c := &Client{channel: ch}
	if c.source, err = ch.register(size, verbs.RemoteRead); err == nil {
		c.sink, err = ch.register(size, verbs.RemoteWrite)
	}
	if err != nil {
		return nil, errors.Join(err, ch.Close())
	}
	return c, nil
}

// RemoteAddr returns the server's address.
func (c *Client) RemoteAddr() netip.AddrPort { return c.channel.conn.RemoteAddr() }

// Ping has the server read new data and write it back, and checks every byte. It returns how long
// the exchange took. After an error, the client is good only for Close.
func (c *Client) Ping(ctx context.Context) (time.Duration, error) {
	c.sent++
	fill(c.source.Bytes(), c.sent)
	spoil(c.sink.Bytes())

	start := time.Now()
	err := within(ctx, c.Timeout, func(ctx context.Context) error {
		if err := c.offer(ctx, c.source); err != nil {
			return c.hint(err)
		}
		return c.offer(ctx, c.sink)
	})
	elapsed := time.Since(start)
	if err == nil {
		err = compare(c.source.Bytes(), c.sink.Bytes())
	}
	if err != nil {
		return 0, fmt.Errorf("ping %d: %w", c.sent, err)
	}
	return elapsed, nil
}

// offer names a region to the server, and waits until the server has finished with it.
func (c *Client) offer(ctx context.Context, mr *rdma.MR) error {
	if err := c.channel.send(ctx, mr.Remote()); err != nil {
		return err
	}
	_, err := c.channel.receive(ctx)
	return err
}

// hint adds the usual reason for a server to give up on reading the first ping.
func (c *Client) hint(err error) error {
	if size := len(c.source.Bytes()); c.sent == 1 && size > DefaultSize && errors.Is(err, verbs.ErrDisconnected) {
		return fmt.Errorf("%w; if the server is rping, it needs -S %d or more", err, size)
	}
	return err
}

// Close disconnects.
func (c *Client) Close() error { return c.channel.Close() }
