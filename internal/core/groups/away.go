package groups

import "time"

// Suspend gives up the connection's seats, and keeps their members listed for as long as a new
// leader would. It is for a client that has lost its way to this broker through no act of its own.
func (p *Presence) Suspend(now time.Time) {
	m := p.members
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range p.seats {
		for _, key := range m.vacate(s) {
			m.mu.groups[key.group][key.client].remembered = now.Add(returnLimit)
		}
	}
}
