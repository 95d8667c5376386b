package device

import (
	"github.com/weft/weft/internal/provider/roce"
	"github.com/weft/weft/internal/provider/shm"
	"github.com/weft/weft/verbs"
)

var drivers = []driver{
	{
		info: verbs.DeviceInfo{Name: "shm", Provider: "shm", Description: "shared memory, between one user's processes on this host"},
		open: shm.Open,
	},
	{
		info: verbs.DeviceInfo{Name: "roce", Provider: "roce", Description: "RoCEv2 over UDP, on any address of this host"},
		open: roce.Open, source: roce.SourceFor,
	},
}
