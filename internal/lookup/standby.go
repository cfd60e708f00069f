package lookup

import "errors"

// ErrStandIn qualifies the answer of a replica whose master the name servers do not have.
var ErrStandIn = errors.New("it answers in place of its master, and may lack the newest messages, and what consumers have done since that was last reached")

// StandsIn reports whether the broker that answered is not the master of its name.
func (b *BrokerReport) StandsIn() bool { return b.Err == nil && !b.Broker.Master }
