package parked

import "time"

const (
	// While producers are sending, a backlog of due messages is worked off at one round per pause,
	// and releasesPerSend more for each send, so that it shrinks under any load.
	pause           = time.Millisecond
	releasesPerSend = 2
	maxCredit       = 4096
	// busyFor is how long after a send producers count as sending.
	busyFor = 50 * time.Millisecond
)

// pacer keeps a burst of due messages from taking the write path, and the cores, from producers.
type pacer struct {
	sent      int64
	inBurst   bool
	credit    int64
	busyUntil time.Time
}

// after returns how long to rest after a round of some messages.
func (p *pacer) after(messages int, sent int64, now time.Time) time.Duration {
	if p.inBurst && sent > p.sent {
		p.busyUntil, p.credit = now.Add(busyFor), min(p.credit+releasesPerSend*(sent-p.sent), maxCredit)
	}
	p.sent, p.inBurst = sent, messages == roundMessages
	if p.credit >= roundMessages {
		p.credit -= int64(messages)
	} else if p.inBurst && now.Before(p.busyUntil) {
		return pause
	}
	return 0
}
