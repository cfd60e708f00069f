package registrar

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	shareWait = 500 * time.Millisecond
	// maxRemembered bounds the topics whose shares are kept for when no name server answers.
	maxRemembered = 10_000
)

// Shares returns every broker's part of a topic, in order of name, as this process's name server
// and the configured ones know it together. Apache's know of none.
func (r *Registrar) Shares(ctx context.Context, topic string) (all []protocol.Share) {
	if r.config.Local != nil {
		all = r.config.Local.Shares(topic)
	}
	if len(r.config.Remote) > 0 {
		all = append(all, r.remoteShares(ctx, topic)...)
	}
	slices.SortStableFunc(all, func(a, b protocol.Share) int { return strings.Compare(a.BrokerName, b.BrokerName) })
	return slices.CompactFunc(all, func(a, b protocol.Share) bool { return a.BrokerName == b.BrokerName })
}

// remoteShares repeats the last answer while there is none: a route that shrank would have
// consumers drop the other brokers, and move message groups.
func (r *Registrar) remoteShares(ctx context.Context, topic string) []protocol.Share {
	ctx, cancel := context.WithTimeout(ctx, shareWait)
	defer cancel()
	r.mu.Lock()
	remotes := slices.Clone(r.remotes)
	r.mu.Unlock()
	answers := make([][]protocol.Share, len(remotes)) // nil for none
	var asking sync.WaitGroup
	for i, m := range remotes {
		if client := m.client.Load(); client != nil && slices.Contains(r.config.Remote, m.addr) {
			asking.Go(func() {
				resp, err := client.Call(ctx, remoting.NewRequest(protocol.GetShares, remoting.Fields{}.With("topic", topic), nil))
				if err != nil || resp.Code != protocol.Success || protocol.Unmarshal(resp.Body, &answers[i]) != nil {
					answers[i] = nil
				}
			})
		}
	}
	asking.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(answers, func(shares []protocol.Share) bool { return shares != nil }) {
		return r.mu.shares[topic]
	}
	if r.mu.shares == nil || len(r.mu.shares) >= maxRemembered {
		r.mu.shares = make(map[string][]protocol.Share)
	}
	r.mu.shares[topic] = slices.Concat(answers...)
	return r.mu.shares[topic]
}
