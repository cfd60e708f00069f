package lookup

import (
	"errors"
	"slices"
)

// Why a broker that has answered may have left something out.
var (
	// ErrStandIn qualifies the answer of a replica whose master the name servers do not have.
	ErrStandIn = errors.New("it answers in place of its master, and may lack the newest messages, and what consumers have done since that was last reached")
	// ErrCutOff qualifies that of one of Apache's brokers which had more hits than it gives out.
	ErrCutOff = errors.New("it is Apache's, and may have cut its answer off; narrow the search by time")
)

// Shortfall says why the result may lack some of the broker's messages, and is nil if it has all.
func (b *BrokerReport) Shortfall() error {
	switch {
	case b.Err != nil:
		return b.Err
	case !b.Broker.Master:
		return ErrStandIn
	case b.cutOff:
		return ErrCutOff
	}
	return nil
}

// Complete reports whether every broker answered in full.
func (r *Report) Complete() bool {
	return !slices.ContainsFunc(r.Brokers, func(b BrokerReport) bool { return b.Shortfall() != nil })
}
