// Package access is the one place that decides who may do what. It knows no protocol.
//
// A listener proves an identity in its own way, and asks the resulting [Caller] for each thing
// that a request does:
//
//	caller, err := guard.Claim(accessKey, from).Prove(func(secret string) bool { ... })
//	...
//	err = caller.Check(access.Pub, access.Topic("orders"))
//
// A Caller answers by the accounts as they are when it is asked, so it may be kept for as long as
// a request waits. Until the first account exists, everybody may do everything.
package access

import (
	"crypto/rand"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/contrailmq/contrail/internal/control"
)

// PeerKey is the access key that goes with the cluster secret. No account can have it.
const PeerKey = "cluster peer"

// Accounts is where accounts are read.
type Accounts interface {
	// AccountsVersion changes after any account has, and is 0 while access is open to all.
	AccountsVersion() uint64
	Account(name string) *control.Account
}

// Fixed is accounts for a process without a log. Even an empty one shuts strangers out.
type Fixed []control.Account

// AccountsVersion implements [Accounts].
func (Fixed) AccountsVersion() uint64 { return 1 }

// Account implements [Accounts].
func (f Fixed) Account(name string) *control.Account {
	if i := slices.IndexFunc(f, func(a control.Account) bool { return a.Name == name }); i >= 0 {
		return &f[i]
	}
	return nil
}

// Guard serves all listeners of a process. It is safe for concurrent use.
type Guard struct {
	// Accounts is nil if there can be none.
	Accounts Accounts
	// Cluster is the name that rules on the cluster are matched against.
	Cluster string
	// ClusterSecret, if set, is what brokers and replicas must prove.
	ClusterSecret control.Secret
	// TrustsNetwork takes peers from beyond loopback while there is no secret and no account.
	TrustsNetwork bool
	Log           *slog.Logger

	refusals refusals

	mu       sync.Mutex
	watchers map[*func()]struct{}
}

func (g *Guard) version() uint64 {
	if g.Accounts == nil {
		return 0
	}
	return g.Accounts.AccountsVersion()
}

// Enforcing reports whether callers need an account.
func (g *Guard) Enforcing() bool { return g.version() != 0 }

// Anonymous returns a caller who has proved nothing.
func (g *Guard) Anonymous(from netip.Addr) *Caller {
	return &Caller{guard: g, from: from.Unmap().WithZone("")}
}

// Claim is an identity that is still to be proved.
type Claim struct {
	caller *Caller
	secret control.Secret
}

// Claim looks an access key up. A listener may keep the claim for as long as it is fresh.
func (g *Guard) Claim(accessKey string, from netip.Addr) Claim {
	c := g.Anonymous(from)
	c.name, c.version = accessKey, g.version() // The version first: a change in between makes it stale.
	if c.peer = accessKey == PeerKey && g.ClusterSecret != ""; c.peer {
		return Claim{c, g.ClusterSecret}
	}
	if c.version != 0 {
		c.account = g.Accounts.Account(accessKey)
	}
	if c.account == nil {
		// A stranger's proof is checked too, so that no answer tells which keys exist.
		return Claim{c, control.Secret(rand.Text())}
	}
	return Claim{c, c.account.Secret}
}

// FreshFor reports whether c is what [Guard.Claim] would now return for an access key.
func (c Claim) FreshFor(accessKey []byte) bool {
	return c.caller != nil && c.caller.name == string(accessKey) && c.caller.version == c.caller.guard.version()
}

var errUnproved = Unauthenticated.errorf("the access key is unknown, or the secret key is not its own")

// Prove returns the caller if verify finds that it knows the secret. verify must compare in
// constant time.
func (c Claim) Prove(verify func(secret string) bool) (*Caller, error) {
	switch caller := c.caller; {
	case caller.version == 0 && !caller.peer:
		return caller.guard.Anonymous(caller.from), nil // Clients may have their keys before the broker does.
	case !verify(string(c.secret)) || caller.account == nil && !caller.peer:
		return nil, errUnproved
	case !caller.peer && caller.account.Disabled:
		return nil, Unauthenticated.errorf("the account %q is disabled", caller.name)
	default:
		return caller, nil
	}
}

// Watch has review called after each change of accounts, until stop is. It is for ending what a
// caller began earlier, such as a waiting pull, and must not wait for a client.
func (g *Guard) Watch(review func()) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.watchers == nil {
		g.watchers = make(map[*func()]struct{})
	}
	g.watchers[&review] = struct{}{}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.watchers, &review)
	}
}

// Changed runs the watchers, and returns when they have. One may run just after its stop.
func (g *Guard) Changed() {
	g.mu.Lock()
	watchers := slices.Collect(maps.Keys(g.watchers))
	g.mu.Unlock()
	for _, review := range watchers {
		(*review)()
	}
}
