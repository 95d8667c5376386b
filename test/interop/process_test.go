//go:build linux

package interop

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It only turns a hang into a failure.
const patience = 2 * time.Minute

func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output collects a stream, and can be read while it does.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// lines returns the lines that are complete.
func (o *output) lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}

// process is a command that ends with its test. If that fails, the command's output is logged.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
	err            error
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: command(patient(t), args...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	check(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		p.err = p.cmd.Wait()
	}()
	t.Cleanup(func() {
		if <-p.done; t.Failed() {
			t.Logf("%v: %v\nstdout: %.1000s\nstderr: %.1000s", p.cmd, p.err, &p.stdout, &p.stderr)
		}
	})
	return p
}

func startWeft(t *testing.T, args ...string) *process {
	t.Helper()
	return start(t, append([]string{"env", asWeft + "=1", os.Args[0]}, args...)...)
}

// succeed waits for the process to exit with status 0, and returns the lines of its standard output.
func (p *process) succeed() []string {
	p.t.Helper()
	if <-p.done; p.err != nil {
		p.t.Fatalf("%v: %v", p.cmd, p.err)
	}
	return p.stdout.lines()
}

// until waits for a condition that the process must bring about before it ends.
func (p *process) until(what string, holds func() bool) {
	p.t.Helper()
	for !holds() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.done:
			if !holds() {
				p.t.Fatalf("%v ended before %s", p.cmd, what)
			}
		}
	}
}
