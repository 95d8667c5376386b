package cm

import "github.com/weft/weft/internal/mono"

// timerHeap is a binary heap of the connections that wait for something, soonest first.
type timerHeap []*Conn

// set adds c, or moves it.
func (h *timerHeap) set(c *Conn, wake mono.Time) {
	if c.slot == 0 {
		*h = append(*h, c)
		c.slot = len(*h)
	}
	c.wake = wake
	h.settle(c.slot - 1)
}

// remove takes c out, if it is in.
func (h *timerHeap) remove(c *Conn) {
	if c.slot == 0 {
		return
	}
	i, last := c.slot-1, len(*h)-1
	h.swap(i, last)
	(*h)[last], c.slot = nil, 0
	if *h = (*h)[:last]; i < last {
		h.settle(i)
	}
}

// settle moves the entry at i up or down to its place.
func (h *timerHeap) settle(i int) {
	s := *h
	for i > 0 && s[i].wake < s[(i-1)/2].wake {
		h.swap(i, (i-1)/2)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1].wake < s[child].wake {
			child++
		}
		if s[i].wake <= s[child].wake {
			return
		}
		h.swap(i, child)
	}
}

func (h *timerHeap) swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i+1, j+1
}
