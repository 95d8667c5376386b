package perf

import (
	"context"
	"time"

	"github.com/weft/weft/verbs"
)

// workload is one end's part in a phase.
type workload interface {
	// prepare readies what this end will supply in a round.
	prepare(round)
	// run does this end's part. In a ping-pong, the client marks each round trip on the watch.
	run(context.Context, round, *stopwatch) error
	// intact reports whether what this end received is right.
	intact(round) bool
	counters() verbs.Counters
	close() error
}

// meter measures one end's share of a round.
type meter struct {
	cpu      time.Duration
	counters verbs.Counters
}

func startMeter(w workload) meter { return meter{counters: w.counters(), cpu: processorTime()} }

func (m meter) stop(w workload) tally {
	cpu, now := processorTime()-m.cpu, w.counters()
	return tally{
		CPU:           cpu,
		Retransmitted: now.Retransmitted - m.counters.Retransmitted,
		SocketDrops:   now.SocketDrops - m.counters.SocketDrops,
	}
}

// stopwatch records the times between marks. A nil one records nothing.
type stopwatch struct {
	start time.Time
	last  time.Duration
	laps  []time.Duration
}

func (s *stopwatch) reset(laps int) {
	if cap(s.laps) <= laps {
		s.laps = make([]time.Duration, 0, laps+1)
	}
	s.start, s.last, s.laps = time.Now(), 0, s.laps[:0]
}

// mark is called just after each post, and once at the end. Reading the clock there overlaps the
// message's flight, and each lap still spans one whole exchange.
func (s *stopwatch) mark() {
	if s != nil {
		now := time.Since(s.start)
		s.laps, s.last = append(s.laps, now-s.last), now
	}
}

// exchanges returns the laps without the first, which ends at the first post, and the last, which
// lacks a post of its own, unless there is no other.
func (s *stopwatch) exchanges() []time.Duration {
	if n := len(s.laps); n > 2 {
		return s.laps[1 : n-1]
	}
	return []time.Duration{s.last}
}
