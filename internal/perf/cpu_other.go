//go:build !linux

package perf

func pin(int) (unpin func()) { return func() {} }
