//go:build !linux

package device

var drivers []driver
