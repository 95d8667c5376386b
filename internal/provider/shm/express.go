//go:build linux

package shm

import (
	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/verbs"
)

// maxExpressCopy is the longest direct copy that Post makes. Beyond it, the engine's costs vanish.
const maxExpressCopy = 64 << 10

// Post implements soft.Express.
func (r *route) Post(wrs []verbs.SendWR) (n int) {
	for r.peer.out != nil && n < len(wrs) {
		wr, taken := &wrs[n], 0
		switch wr.Op {
		case verbs.OpWrite, verbs.OpRead:
			taken = r.copyDirectly(wr)
		case verbs.OpSend, verbs.OpSendImm:
			taken = r.sendTrain(wrs[n:])
		default:
		}
		if n += taken; taken == 0 {
			break
		}
	}
	return n
}

// copyDirectly carries out a write or read. It returns 1, or 0 if it cannot.
func (r *route) copyDirectly(wr *verbs.SendWR) int {
	e, localRights, need := r.qp.Engine(), verbs.Access(0), verbs.RemoteWrite
	if wr.Op == verbs.OpRead {
		localRights, need = verbs.LocalWrite, verbs.RemoteRead
	}
	if !e.Clear() || need == verbs.RemoteRead && e.Attr().MaxReads == 0 {
		return 0
	}
	local, ok := e.Local(wr, localRights)
	if !ok || len(local) == 0 || len(local) > maxExpressCopy {
		return 0
	}
	remote := r.Enter(wr.Remote.RKey, wr.Remote.Addr, len(local), need)
	switch {
	case remote == nil:
		return 0
	case need == verbs.RemoteWrite:
		memory.Land(remote, local)
	default:
		memory.Land(local, remote)
	}
	r.Leave()
	e.Carried(wr, len(local))
	return 1
}
