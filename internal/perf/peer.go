package perf

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// Peer is a server in a child process.
type Peer struct {
	Address string
	cmd     *exec.Cmd
	leash   io.Closer
}

// StartPeer runs this program again with args. The child must print the address that it serves on
// a line of its own, and end when its standard input does; so it cannot outlive this process.
func StartPeer(args []string, stderr io.Writer) (*Peer, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("start the peer process: %w", err)
	}
	p := &Peer{cmd: exec.Command(self, args...)}
	p.cmd.Stderr = stderr
	leash, inErr := p.cmd.StdinPipe()
	out, outErr := p.cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the peer process: %w", err)
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if p.leash, p.Address = leash, strings.TrimSpace(line); err != nil {
		return nil, errors.Join(errors.New("the peer process did not start to listen"), p.Close())
	}
	return p, nil
}

// Close ends the child, and waits for it.
func (p *Peer) Close() error {
	_ = p.leash.Close() // The child may have ended already.
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("the peer process: %w", err)
	}
	return nil
}
