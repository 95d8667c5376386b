//go:build linux

package rdma_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weft/weft/rdma"
	"github.com/weft/weft/verbs"
)

// must and check keep the examples short.
func must[T comparable](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A server offers some memory, and a client writes it and reads it back. They would usually be
// two processes. With "roce" in place of "shm", they can be on two hosts.
func Example() {
	ctx := context.Background()

	listener := must(rdma.Listen("shm", "127.0.0.1:0", nil))
	defer listener.Close()
	offered := must(listener.PD().Register(make([]byte, 4096), verbs.RemoteWrite|verbs.RemoteRead))
	go func() {
		conn := must(listener.Accept(ctx, &rdma.ConnOptions{PrivateData: offered.Remote().Bytes()}))
		defer conn.Close()
		<-conn.Done() // The server takes no further part.
	}()

	conn := must(rdma.Dial(ctx, "shm", listener.Addr().String(), nil))
	defer conn.Close()
	remote := must(verbs.ParseRemote(conn.PrivateData()))
	buf := []byte("hello, .....")
	mr := must(conn.PD().Register(buf, verbs.LocalWrite))
	check(conn.Write(ctx, mr.SGE(0, 5), remote))
	check(conn.Read(ctx, mr.SGE(7, 5), remote))
	fmt.Println(string(buf))
	// Output: hello, hello
}

// Two queue pairs are joined without Dial. One posts a batch in which only the last request is
// signalled, and the other waits for a word that the batch writes last.
func ExampleQP_PostSend() {
	ctx := context.Background()
	dev := must(rdma.Open("roce", nil))
	defer dev.Close() // This closes all that is made from it.
	pd := must(dev.AllocPD())
	cq := must(dev.CreateCQ(16))
	a := must(pd.CreateQP(rdma.QPOptions{SendCQ: cq}))
	b := must(pd.CreateQP(rdma.QPOptions{SendCQ: cq}))
	check(a.Connect(b.Endpoint()))
	check(b.Connect(a.Endpoint()))

	source := must(rdma.RegisterSlice(pd, []uint64{10, 20, 30}, 0))
	words := make([]uint64, 4)
	target := must(rdma.RegisterSlice(pd, words, verbs.RemoteWrite))
	must(a.PostSend(
		verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{source.SGE(0, 24)}, Remote: target.Remote()},
		verbs.SendWR{ID: 7, Op: verbs.OpWrite, Inline: []byte{1, 1, 1, 1, 1, 1, 1, 1}, Remote: target.Remote().At(24), Flags: verbs.Signaled},
	))

	must(target.WaitUint64(ctx, 24, 0))
	fmt.Println(words[:3])
	var done [16]verbs.Completion
	n := must(cq.Wait(ctx, done[:]))
	fmt.Println(n, "completion: request", done[0].ID, done[0].Status)
	// Output:
	// [10 20 30]
	// 1 completion: request 7 success
}

// A datagram arrives behind a header that says who sent it.
func ExampleQP_Activate() {
	const qkey = 0x11111111
	dev := must(rdma.Open("roce", nil))
	defer dev.Close()
	pd := must(dev.AllocPD())
	cq := must(dev.CreateCQ(16))
	qp := must(pd.CreateQP(rdma.QPOptions{Type: verbs.UD, RecvCQ: cq}))
	check(qp.Activate(qkey))

	buf := make([]byte, verbs.GRHSize+64)
	mr := must(pd.Register(buf, verbs.LocalWrite))
	must(qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE(0, len(buf))}}))
	self := qp.Endpoint()
	ah := must(pd.CreateAH(verbs.AHAttr{GID: self.GID}))
	must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: []byte("ping"), To: ah.To(self.QPN, qkey)}))

	var done [1]verbs.Completion
	must(cq.Wait(context.Background(), done[:]))
	fmt.Printf("%s from %v\n", buf[verbs.GRHSize:done[0].Length], (*verbs.GRH)(buf).Source())
	// Output: ping from 127.0.0.1
}

// On shm, an atomic on a Buffer is one instruction in the client's own process.
func ExampleAlloc() {
	ctx := context.Background()
	buffer := must(rdma.Alloc(4096))
	defer buffer.Close()
	listener := must(rdma.Listen("shm", ":0", nil))
	defer listener.Close()
	counter := must(listener.PD().Register(buffer.Bytes(), verbs.RemoteAtomic))
	defer counter.Close()
	go func() {
		conn := must(listener.Accept(ctx, &rdma.ConnOptions{PrivateData: counter.Remote().Bytes()}))
		defer conn.Close()
		<-conn.Done()
	}()

	conn := must(rdma.Dial(ctx, "shm", listener.Addr().String(), nil))
	defer conn.Close()
	remote := must(verbs.ParseRemote(conn.PrivateData()))
	for range 3 {
		fmt.Println(must(conn.FetchAdd(ctx, remote, 5)))
	}
	// Output:
	// 0
	// 5
	// 10
}

// A server looks at a request before it answers.
func ExampleRequest_Reject() {
	ctx := context.Background()
	listener := must(rdma.Listen("roce", ":0", nil))
	defer listener.Close()
	go func() {
		request := must(listener.Next(ctx))
		check(request.Reject(fmt.Appendf(nil, "version %d is too old", request.PrivateData()[0])))
	}()

	_, err := rdma.Dial(ctx, "roce", listener.Addr().String(), &rdma.ConnOptions{PrivateData: []byte{1}})
	if rejected, ok := errors.AsType[*verbs.RejectError](err); ok {
		fmt.Printf("%v: %.20s\n", rejected.Reason, rejected.PrivateData)
	}
	// Output: the peer's application refused: version 1 is too old
}
