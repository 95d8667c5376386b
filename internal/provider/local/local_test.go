//go:build linux

package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestNameHasOneHolderAtATime(t *testing.T) {
	name := fmt.Sprint("test/name/", os.Getpid())
	listener, err := Listen(name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err = Listen(name); !errors.Is(err, verbs.ErrAddrInUse) {
		t.Errorf("a second claim gives %v", err)
	}
	Close(listener)
	if _, err = Dial(name); !errors.Is(err, ErrAbsent) {
		t.Errorf("dialling a name that is free gives %v", err)
	}
}

func TestMessageSentJustBeforeClosingIsNotLost(t *testing.T) {
	name := fmt.Sprint("test/last/", os.Getpid())
	listener, err := Listen(name)
	if err != nil {
		t.Fatal(err)
	}
	defer Close(listener)
	accepted := make(chan int)
	defer close(accepted)
	go func() {
		for fd := range accepted {
			_ = Send(fd, []byte("last"), NoFD) // The reader notices if it fails.
			Close(fd)
		}
	}()
	buf := make([]byte, 8)
	for i := range 5000 {
		fd, dialErr := Dial(name)
		other, err := Accept(listener)
		if err = errors.Join(dialErr, err); err != nil {
			t.Fatal(err)
		}
		accepted <- other
		n := 0
		for err = ErrAgain; errors.Is(err, ErrAgain); {
			n, _, err = Receive(fd, buf)
			if runtime.GOMAXPROCS(0) == 1 {
				runtime.Gosched()
			}
		}
		if Close(fd); errors.Is(err, io.EOF) || string(buf[:n]) != "last" {
			t.Fatalf("connection %d gives %q, %v", i, buf[:n], err)
		}
	}
}
