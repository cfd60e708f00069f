package gateway

import "sync/atomic"

// Protocol is one that a gateway forwards.
type Protocol uint8

// The protocols.
const (
	Remoting Protocol = iota
	GRPC
	protocols
)

// Event is something that happens to a request.
type Event uint8

// The events. The last three are how a request fails.
const (
	Forwarded Event = iota
	Held
	// NoLeader ends a hold.
	NoLeader
	// Uncertain is a write whose leader was lost before it answered.
	Uncertain
	Full
	events
)

type counts struct {
	events                [protocols][events]atomic.Int64
	tunnels, pendingBytes atomic.Int64
}

// Figures is what a gateway has done, and what it has in hand.
type Figures struct {
	Events [protocols][events]int64
	// Tunnels is the number of remoting connections that are being forwarded.
	Tunnels, PendingBytes int64
}

// Count notes what has happened to some requests.
func (g *Gateway) Count(p Protocol, e Event, requests int) {
	g.counts.events[p][e].Add(int64(requests))
}

// Figures reads the counts.
func (g *Gateway) Figures() Figures {
	f := Figures{Tunnels: g.counts.tunnels.Load(), PendingBytes: g.counts.pendingBytes.Load()}
	for p := range protocols {
		for e := range events {
			f.Events[p][e] = g.counts.events[p][e].Load()
		}
	}
	return f
}
