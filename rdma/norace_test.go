//go:build linux && !race

package rdma_test

const raceDetector = false
