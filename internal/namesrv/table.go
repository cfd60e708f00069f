// Package namesrv is the name server: a table of which brokers have which topics, and the
// remoting requests that fill and read it.
//
// Nothing is stored and name servers do not talk to each other: each broker registers with all
// of them, again and again. A registration is a lease, which ends when it is not renewed or when
// the connection that made it closes. Registrations add and change topics, so a broker may send a
// part. A topic goes when it is withdrawn or deleted, when a new leader's first list lacks it, or
// with the last broker of its name.
package namesrv

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// defaultLease is four of a broker's registration periods.
	defaultLease = 120 * time.Second
	maxLease     = time.Hour
	// Registrations from the network that would pass these bounds are refused.
	maxBrokers         = 10_000
	maxTopicsPerBroker = 1_000_000
)

// Broker identifies one broker process.
type Broker struct {
	Cluster string
	// Name is shared by a master and its replicas, which ID tells apart.
	Name string
	ID   int64
	// Addr is the "host:port" that clients connect to.
	Addr string
	// CreatesGroups says that a consumer's first heartbeat creates its group and its retry topic.
	// Only Contrail's brokers say so.
	CreatesGroups bool
	// StableAddr, if set, stands for its whole group in routes.
	StableAddr string
	// Forwards says that it passes requests to its master while it is none.
	Forwards bool
	// GRPCAddr is where gRPC clients connect to. Every one of Contrail's brokers has it.
	GRPCAddr string
}

func (b *Broker) isContrail() bool { return b.GRPCAddr != "" }

// registration is what a broker says about itself.
type registration struct {
	Broker
	replicationAddr string
	actingMaster    bool
	version         protocol.DataVersion
	lease           time.Duration
	// owner is the connection that it came by. A broker in this process has none, and no lease.
	owner *session
}

func (r *registration) isLocal() bool { return r.owner == nil }

// member is a registered broker.
type member struct {
	registration
	expires time.Time
	timer   *time.Timer
	// unlisted is set between the parts of a leader's first list; see sweep.
	unlisted map[string]protocol.QueueData
}

// group is the brokers of one name. It has at least one member.
type group struct {
	cluster      string
	actingMaster bool
	members      map[int64]*member
	topics       map[string]protocol.QueueData
	// readOnly keeps producers away, until an operator undoes it or the brokers leave.
	readOnly bool
	// led is when it was first seen, or last lost its master.
	led time.Time
}

// Table is a name server's routes. It is safe for concurrent use.
//
// Topics are kept by broker name, so a registration costs its own size, a broker leaves in one
// step, and a route costs a look-up for each broker name.
type Table struct {
	log *slog.Logger

	mu struct {
		sync.RWMutex
		groups  map[string]*group  // by broker name
		members map[string]*member // by address
		values  values
		closed  bool
	}
}

// NewTable returns an empty table, which logs brokers as they come and go.
func NewTable(log *slog.Logger) *Table {
	t := &Table{log: log}
	t.mu.groups = make(map[string]*group)
	t.mu.members = make(map[string]*member)
	t.mu.values.byKey = make(map[valueKey]string)
	return t
}

// Close empties the table for good and stops its timers. It may be called more than once.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.closed = true
	for _, m := range t.mu.members {
		t.remove(m)
	}
}

// register takes a registration from the network, and returns that of the group's master, which
// is empty if there is none.
func (t *Table) register(r registration, topics []protocol.TopicConfig) (master registration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.mu.members[r.Addr]
	if known != nil && known.isLocal() && (known.Broker == r.Broker || known.Name == r.Name && r.version.StateVersion > 0) {
		// Our own broker lists us among its name servers. What it says directly is never older.
		return master, nil
	}
	if err := t.admit(r, topics); err != nil {
		return master, err
	}
	if known == nil || known.Broker != r.Broker {
		t.log.Info("broker registered", "broker", r.Name, "id", r.ID, "address", r.Addr, "cluster", r.Cluster)
	}
	if len(topics) == 1 && (known == nil || known.version.Timestamp == 0) {
		// This is an addition to a list that we never got. Keeping its version would tell a
		// broker that compares versions that it need not send the list.
		r.version = protocol.DataVersion{StateVersion: r.version.StateVersion}
	}
	t.put(r, topics)
	if m := t.mu.groups[r.Name].members[protocol.MasterID]; m != nil {
		master = m.registration
	}
	return master, nil
}

func (t *Table) admit(r registration, topics []protocol.TopicConfig) error {
	known, g := t.mu.members[r.Addr], t.mu.groups[r.Name]
	if g == nil {
		g = new(group)
	}
	added := 0
	for i := range topics {
		if _, ok := g.topics[topics[i].TopicName]; !ok {
			added++
		}
	}
	switch rival := g.members[r.ID]; {
	case t.mu.closed:
		return errors.New("the name server is stopping")
	case known != nil && known.isLocal():
		return fmt.Errorf("%s is the address of this name server's own broker; set brokerIP1 or listenPort", r.Addr)
	case rival != nil && rival.isLocal() && !r.succeeds(rival) && rival.version.StateVersion <= r.version.StateVersion:
		return fmt.Errorf("this name server's own broker is named %s too; give each broker its own brokerName", r.Name)
	case rival != nil && rival != known && rival.version.StateVersion > r.version.StateVersion:
		return fmt.Errorf("%s took id %d of %s in a later election", rival.Addr, r.ID, r.Name)
	case known == nil && len(t.mu.members) >= maxBrokers:
		return fmt.Errorf("the name server already has its limit of %d brokers", maxBrokers)
	case len(g.topics)+added > maxTopicsPerBroker:
		return fmt.Errorf("%s would have more than the limit of %d topics", r.Name, maxTopicsPerBroker)
	}
	return nil
}

// put makes r the one member at its address and at its name and id.
func (t *Table) put(r registration, topics []protocol.TopicConfig) {
	// The group is fetched first and stored last, so that its topics outlast a change of members.
	g := t.mu.groups[r.Name]
	if g == nil {
		g = &group{members: make(map[int64]*member), topics: make(map[string]protocol.QueueData, len(topics)), led: time.Now()}
	}
	known := t.mu.members[r.Addr]
	m := &member{registration: r, unlisted: g.sweep(&r, known, topics)}
	if known != nil {
		t.remove(known)
	}
	if rival := g.members[r.ID]; rival != nil && r.succeeds(rival) {
		t.remove(rival)
	} else if rival != nil {
		t.log.Warn("a broker took another's place; unless it moved, give each its own brokerName",
			"broker", r.Name, "id", r.ID, "address", r.Addr, "replaced", rival.Addr)
		t.remove(rival)
	}
	if !m.isLocal() {
		m.expires = time.Now().Add(r.lease)
		m.timer = time.AfterFunc(r.lease, func() { t.expire(m) })
	}
	g.members[r.ID], t.mu.members[r.Addr], t.mu.groups[r.Name] = m, m, g

	// The lowest id speaks for the group: a replica's copy of the topics may lag.
	for id := range g.members {
		if id < r.ID {
			return
		}
	}
	g.cluster, g.actingMaster = r.Cluster, r.actingMaster
	for _, topic := range topics {
		g.topics[topic.TopicName] = protocol.QueueData{
			BrokerName: r.Name, Perm: topic.Perm, TopicSysFlag: topic.TopicSysFlag,
			ReadQueueNums: topic.ReadQueueNums, WriteQueueNums: topic.WriteQueueNums,
		}
	}
}

func (t *Table) remove(m *member) {
	if m.timer != nil {
		m.timer.Stop()
	}
	delete(t.mu.members, m.Addr)
	g := t.mu.groups[m.Name]
	if m.ID == protocol.MasterID {
		g.led = time.Now()
	}
	if delete(g.members, m.ID); len(g.members) == 0 {
		delete(t.mu.groups, m.Name)
	}
}
