// Package interop tests Weft against other people's software: Linux's rxe driver with rdma-core,
// in a guest that tools/linux-peer boots, and tshark.
//
// The guest needs root, and downloads a kernel on first use. So its tests run only with
// WEFT_INTEROP=1, or with CI=true unless WEFT_INTEROP=0. LINUX_PEER_NS names the network namespace
// that the run makes and removes. By default each run has its own.
package interop
