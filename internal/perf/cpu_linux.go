package perf

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// pin keeps the calling goroutine, and any process that it starts, on the nth of the processors
// that it may use, until unpin. With only one, it does nothing.
func pin(nth int) (unpin func()) {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return runtime.UnlockOSThread
	}
	for cpu := 0; nth >= 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Zero()
			one.Set(cpu)
			nth--
		}
	}
	_ = unix.SchedSetaffinity(0, &one) // Unpinned, the figures are only less steady.
	return func() {
		_ = unix.SchedSetaffinity(0, &allowed) // It was allowed a moment ago.
		runtime.UnlockOSThread()
	}
}
