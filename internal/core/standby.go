package core

import "github.com/contrailmq/contrail/internal/core/standby"

// Standby is the services of a member of a pair while it does not lead.
type Standby struct {
	Services
	// Review brings Members up to date, before they are listed.
	Review func()
}

// NewStandby returns the broker's services, with those that consumers need replaced by ones that
// log nothing. It follows [Broker.MeetPeers].
func (b *Broker) NewStandby() Standby {
	r := standby.New(b.store, b.store.State(), b.Groups.AutoCreate, b.Filters)
	s := b.Services
	s.Groups, s.Members, s.Consumer = r.Groups, r.Members, r.Consumer(b.Consumer)
	b.Tuning.Follow(r.Follow)
	s.Why = b.newWhy(b.Why.BrokerName)
	s.Why.Offsets, s.Why.Online = r.Logged(), r.Members.Online
	progress := *b.Progress
	progress.Offsets, progress.Online = r.Offsets(), r.Members.Online
	s.Progress = &progress
	return Standby{s, r.Review}
}
