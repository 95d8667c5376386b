//go:build linux

package soft

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// lock is a mutex that a polling loop cannot monopolise. With a plain one, a goroutine that wants
// to post loses to the poller's next Lock for a millisecond.
type lock struct {
	mu      sync.Mutex
	waiting atomic.Int32
}

// lockSpins outlasts a round of progress that makes a system call.
const lockSpins = 4000

func (l *lock) Lock() {
	if l.waiting.Load() != 0 || !l.mu.TryLock() {
		l.wait()
	}
}

func (l *lock) Unlock() { l.mu.Unlock() }

func (l *lock) wait() {
	// Those already waiting go first. One that is asleep may need this processor to do so.
	for i := 0; l.waiting.Load() != 0; i++ {
		if i == lockSpins {
			runtime.Gosched()
			break
		}
	}
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	for range lockSpins {
		if l.mu.TryLock() {
			return
		}
	}
	l.mu.Lock()
}
