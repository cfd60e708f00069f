package access

import (
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Caller is who made a request, and from where. It never changes, and is safe for concurrent use.
type Caller struct {
	guard *Guard
	from  netip.Addr
	name  string // empty if anonymous
	peer  bool
	// account is as it was at version.
	account *control.Account
	version uint64
}

// Name returns the caller's access key, or "" if it has proved none.
func (c *Caller) Name() string { return c.name }

var errUnsigned = Unauthenticated.errorf("this server has accounts, and the request is not signed with one; give the client an access key and its secret key")

// current returns the caller's account as it is now, or nil and no error if none is needed.
func (c *Caller) current() (*control.Account, error) {
	switch version := c.guard.version(); {
	case version == 0:
		return nil, nil
	case c.account == nil:
		return nil, errUnsigned
	case version == c.version:
		return c.account, nil
	}
	a := c.guard.Accounts.Account(c.name)
	if a == nil || a.Disabled || a.Secret != c.account.Secret {
		return nil, Unauthenticated.errorf("the account %q has been deleted, disabled or given another secret key", c.name)
	}
	return a, nil
}

// CheckAccount refuses a caller who needs an account and has none.
func (c *Caller) CheckAccount() error {
	_, err := c.current()
	return err
}

// Unrestricted reports whether the caller may do everything.
func (c *Caller) Unrestricted() bool {
	a, err := c.current()
	return err == nil && (a == nil || a.Admin)
}

// CheckAdmin refuses all but administrators.
func (c *Caller) CheckAdmin() error {
	a, err := c.current()
	if a != nil && !a.Admin {
		return Forbidden.errorf("only an administrator may do that, and %q is not one", c.name)
	}
	return err
}

// CheckPeer refuses all but the cluster's own servers.
func (c *Caller) CheckPeer() error {
	switch g := c.guard; {
	case c.peer:
		return nil
	case g.ClusterSecret != "":
		return Unauthenticated.errorf("this server takes only peers that have its CONTRAIL_CLUSTER_SECRET")
	case c.from.IsLoopback() || g.TrustsNetwork && !g.Enforcing():
		return nil
	}
	return Unauthenticated.errorf("a peer beyond loopback needs a cluster secret; give both servers the same CONTRAIL_CLUSTER_SECRET")
}

// May reports whether the caller may do one of some actions to a resource.
func (c *Caller) May(actions Actions, r Resource) bool {
	a, err := c.current()
	if a == nil || a.Admin {
		return err == nil
	}
	if actions == Pub && r == Topic(message.TraceTopic) {
		return true // Every client that traces sends there.
	}
	actions, r = c.resolve(actions, r)
	return allows(a.Rules, actions, r, c.from)
}

// MaySend is [Caller.May] for Pub on a topic, and allocates nothing.
func (c *Caller) MaySend(topic []byte) bool {
	if c.guard.version() == 0 {
		return true
	}
	// No copy is made, since May keeps nothing.
	return c.May(Pub, Topic(unsafe.String(unsafe.SliceData(topic), len(topic))))
}

// resolve returns what rules are asked about: a retry topic is its group's.
func (c *Caller) resolve(actions Actions, r Resource) (Actions, Resource) {
	if r.kind == clusterKind {
		r.name = c.guard.Cluster
	} else if group, ok := strings.CutPrefix(r.name, message.RetryPrefix); ok && r.kind == topicKind {
		if r = Group(group); actions&Pub != 0 {
			actions = actions&^Pub | Sub
		}
	}
	return actions, r
}

// Check is [Caller.May] with a refusal that names the fix. It allocates nothing if it allows.
func (c *Caller) Check(actions Actions, r Resource) error {
	if c.May(actions, r) {
		return nil
	}
	if err := c.CheckAccount(); err != nil {
		return err
	}
	actions, r = c.resolve(actions, r)
	names, resource := ActionNames(actions), string(r.kind)+":"+r.name[:min(len(r.name), message.MaxTopicLength)]
	return Forbidden.errorf("the account %q, from %v, has no %s permission on %q; an administrator can give it with 'contrail user grant'",
		c.name, c.from, strings.Join(names, " or "), resource)
}

// Sight returns the test of which records the caller may find, or nil if it may find all. A retry
// or a dead letter counts as being of the topic to which it was first sent; named, unless it is
// empty, is a topic that the caller has asked for and been allowed.
func (c *Caller) Sight(named string) func(message.Record) bool {
	if c.Unrestricted() {
		return nil
	}
	return func(r message.Record) bool {
		return c.May(Messages(string(r.FirstTopic()))) || string(r.Topic()) == named && c.May(Messages(named))
	}
}

// Audit logs an administrative change with who asked for it, and how it ended. details must hold
// no secret.
func (c *Caller) Audit(change, details string, err error) {
	who := c.name
	if who == "" {
		who = "(anonymous)"
	}
	c.guard.audit(err, "user", who, "from", c.from, "change", change, "details", details)
}

// AuditStartUp is [Caller.Audit] for a change that the server makes because of how it was started.
// No account can pass for that user, since no account's name has a space.
func (g *Guard) AuditStartUp(change, details string, err error) {
	g.audit(err, "user", "(start-up configuration)", "change", change, "details", details)
}

func (g *Guard) audit(err error, line ...any) {
	if err != nil {
		g.Log.Warn("audit: not done", append(line, "reason", err)...)
	} else {
		g.Log.Info("audit: done", line...)
	}
}

// AlikeFrom reports whether the same rules would hold for the caller if it came from another address.
func (c *Caller) AlikeFrom(other netip.Addr) bool {
	a, err := c.current()
	if a == nil || a.Admin {
		return err == nil
	}
	return !slices.ContainsFunc(a.Rules, func(r control.Rule) bool {
		holds := func(from netip.Addr) bool {
			return slices.ContainsFunc(r.Sources, func(p netip.Prefix) bool { return p.Contains(from) })
		}
		return holds(c.from) != holds(other.Unmap().WithZone(""))
	})
}
