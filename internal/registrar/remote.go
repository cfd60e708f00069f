package registrar

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// remote is one name server across the network.
type remote struct {
	registrar *Registrar
	addr      string
	ctx       context.Context
	stop      context.CancelFunc
	woken     chan struct{}
	version   protocol.DataVersion
	client    atomic.Pointer[remoting.Client] // nil between connections

	// progress is guarded by the registrar's lock.
	progress struct {
		unsent    map[string]protocol.TopicConfig // at most one entry for each topic
		withdrawn []string
		needsAll  bool
		confirmed uint64 // how many announcements it has
		failing   bool   // from a connection that achieved nothing, until the next success
	}
}

func newRemote(r *Registrar, addr string) *remote {
	m := &remote{registrar: r, addr: addr, woken: make(chan struct{}, 1)}
	m.ctx, m.stop = context.WithCancel(r.ctx)
	m.version.Timestamp = time.Now().UnixMilli()
	m.progress.unsent = make(map[string]protocol.TopicConfig)
	return m
}

func (m *remote) wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}

// run keeps a connection until it is stopped. Losing one that worked is no failure yet: the name
// server may only have restarted.
func (m *remote) run() {
	ctx, timing := m.ctx, m.registrar.timing
	for pause := timing.minPause; ; pause = min(2*pause, timing.maxPause) {
		worked, err := m.connect(ctx)
		if worked {
			pause = timing.minPause
		} else if ctx.Err() == nil {
			m.fail(err)
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// connect serves one connection to its end. A name server forgets a broker whose connection has
// closed, so each begins with all topics.
func (m *remote) connect(ctx context.Context) (worked bool, err error) {
	dialing, cancel := context.WithTimeout(ctx, m.registrar.timing.dial)
	client, err := m.registrar.config.Dialer.Dial(dialing, m.addr)
	cancel()
	if err != nil {
		return false, err
	}
	defer client.Close()
	m.client.Store(client)
	defer m.client.Store(nil)
	defer func() {
		if ctx.Err() != nil {
			m.unregister(client)
		}
	}()
	for {
		u := m.take(!worked)
		if err := m.withdraw(ctx, client, u.withdrawn); err != nil {
			return worked, err
		}
		if u.due {
			if err := m.register(ctx, client, u.place, u.topics, !worked); err != nil {
				return worked, err
			}
		}
		worked = true
		m.confirm(u.announced)
		select {
		case <-m.woken:
		case <-time.After(renewPeriod):
			if err := m.renew(ctx, client); err != nil {
				return true, err
			}
		case <-client.Done():
			return true, nil
		case <-ctx.Done():
			return true, nil
		}
	}
}

// update is what a name server is sent next.
type update struct {
	withdrawn []string
	// due says that there is a registration, of topics and in place. The two are read together,
	// since a leader's first list replaces the routes.
	due       bool
	topics    []protocol.TopicConfig
	place     Place
	announced uint64 // how many announcements it covers
}

func (m *remote) take(all bool) update {
	r := m.registrar
	r.mu.Lock()
	defer r.mu.Unlock()
	source := m.progress.unsent
	if all = all || m.progress.needsAll; all {
		source = r.mu.topics
	}
	u := update{
		withdrawn: m.progress.withdrawn, due: all || len(source) > 0, topics: slices.Collect(maps.Values(source)),
		place: r.mu.place, announced: r.mu.announced,
	}
	m.progress.unsent, m.progress.withdrawn, m.progress.needsAll = make(map[string]protocol.TopicConfig), nil, false
	return u
}

func (m *remote) confirm(announced uint64) {
	r := m.registrar
	r.mu.Lock()
	recovered := m.progress.failing
	m.progress.confirmed, m.progress.failing = announced, false
	r.progressed.Broadcast()
	r.mu.Unlock()
	if recovered {
		r.config.Log.Info("registered with a name server that had failed", "nameServer", m.addr)
	}
}

func (m *remote) fail(err error) {
	r := m.registrar
	r.mu.Lock()
	first := !m.progress.failing
	m.progress.failing = true
	r.progressed.Broadcast()
	r.mu.Unlock()
	if first {
		r.config.Log.Warn("cannot register with a name server; trying on", "nameServer", m.addr, "error", err)
	}
}

// register sends topics in parts that fit a frame, of which the last is not full, and may be empty.
//
// A name server ignores a follower's topics while it has the leader's, so a follower leaves them
// out unless the reply names no master. On a new connection, one that is led does so even then: the
// name server may have restarted, and have yet to read the leader's list.
func (m *remote) register(ctx context.Context, client *remoting.Client, place Place, topics []protocol.TopicConfig, newConnection bool) error {
	send := func(part []protocol.TopicConfig) (*remoting.Command, error) {
		req, err := m.registration(place, part)
		if err != nil {
			return nil, err
		}
		return call(ctx, m.registrar.timing.call, client, req)
	}
	if place.ID != protocol.MasterID {
		if resp, err := send(nil); err != nil || newConnection && !place.Unled || len(resp.Fields.Get("masterAddr")) > 0 {
			return err
		}
	}
	for {
		part := topics[:min(len(topics), namesrv.TopicsPerPart)]
		if _, err := send(part); err != nil || len(part) < namesrv.TopicsPerPart {
			return err
		}
		topics = topics[len(part):]
	}
}

func (m *remote) registration(place Place, topics []protocol.TopicConfig) (*remoting.Command, error) {
	// Apache's name server would ignore changes that came under a version that it has seen.
	m.version.Counter++
	m.version.StateVersion = place.Term
	table := protocol.TopicTable{DataVersion: m.version, TopicConfigTable: make(map[string]protocol.TopicConfig, len(topics))}
	for _, topic := range topics {
		table.TopicConfigTable[topic.TopicName] = topic
	}
	body, err := json.Marshal(protocol.RegisterBody{FilterServerList: []string{}, Topics: table})
	if err != nil {
		return nil, err
	}
	// Apache requires a replication address, though only its own replicas would use one.
	addr := m.registrar.config.Addr
	fields := m.identityAs(place.ID).
		With("haServerAddr", netip.AddrPortFrom(addr.Addr(), addr.Port()+1).String()).
		With("compressed", "false").
		WithInt("bodyCrc32", int64(crc32.ChecksumIEEE(body)&0x7FFFFFFF))
	if place.Term > 0 {
		fields = fields.WithInt("heartbeatTimeoutMillis", replicaLease.Milliseconds()).With("forwards", strconv.FormatBool(place.Forwards))
	}
	return remoting.NewRequest(protocol.RegisterBroker, fields, body), nil
}

// unregister lets Close return with the routes gone. If it fails, the closing of the connection
// has the same effect a moment later.
func (m *remote) unregister(client *remoting.Client) {
	req := remoting.NewRequest(protocol.UnregisterBroker, m.identity(), nil)
	_, _ = call(context.Background(), m.registrar.timing.leave, client, req)
}

func (m *remote) identity() remoting.Fields { return m.identityAs(m.registrar.place().ID) }

func (m *remote) identityAs(id int64) remoting.Fields {
	b := m.registrar.broker
	fields := remoting.Fields{}.With("clusterName", b.Cluster).With("brokerName", b.Name).WithInt("brokerId", id).
		With("createsGroups", strconv.FormatBool(b.CreatesGroups)).With("grpcAddr", b.GRPCAddr).With("stableAddr", b.StableAddr)
	if id == protocol.MasterID && b.StableAddr != "" {
		return fields.With("brokerAddr", b.StableAddr).With("memberAddr", b.Addr)
	}
	return fields.With("brokerAddr", b.Addr)
}

func call(ctx context.Context, timeout time.Duration, client *remoting.Client, req *remoting.Command) (*remoting.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resp, err := client.Call(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("no answer: %w", err)
	}
	if resp.Code != protocol.Success {
		return nil, fmt.Errorf("refused with code %d: %s", resp.Code, resp.Remark)
	}
	return resp, nil
}
