package permit

import (
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Door identifies the senders of one connection's requests. Only that connection's reader may
// ask it who they are.
type Door struct {
	guard     *access.Guard
	from      netip.AddrPort
	anonymous *access.Caller
	claim     access.Claim // the last one
	signer    remoting.Signer
	warned    atomic.Bool
}

// NewDoor returns the door of a connection.
func NewDoor(guard *access.Guard, from netip.AddrPort) *Door {
	return &Door{guard: guard, from: from, anonymous: guard.Anonymous(from.Addr())}
}

// identify returns who sent a request, which for an unsigned one is an anonymous caller. It
// allocates nothing while the sender and the accounts stay the same.
func (d *Door) identify(req *remoting.Command) (*access.Caller, error) {
	enforcing := d.guard.Enforcing()
	if !enforcing && d.guard.ClusterSecret == "" {
		return d.anonymous, nil
	}
	key := req.Fields.Get(remoting.AccessKeyField)
	if len(key) == 0 || !enforcing && string(key) != access.PeerKey {
		return d.anonymous, nil
	}
	if !d.claim.FreshFor(key) {
		d.claim = d.guard.Claim(string(key), d.from.Addr())
	}
	return d.claim.Prove(func(secret string) bool { return d.signer.Verify(req, secret) })
}

// Admit returns the sender of a request if it meets a need.
func (d *Door) Admit(req *remoting.Command, need Need) (*access.Caller, error) {
	if need.public {
		return d.anonymous, nil
	}
	caller, err := d.identify(req)
	if err == nil {
		err = need.Check(caller, req.Fields)
	}
	if err == nil {
		return caller, nil
	}
	if caller != nil && caller.Name() != "" {
		need.Audit(caller, req, err)
	}
	return nil, err
}

// Failed is told of every error that a request ends in, from any goroutine. It counts the refusals
// of access, and logs a connection's first: a one-way sender hears of it nowhere else.
func (d *Door) Failed(req *remoting.Header, err error) {
	if d.guard.Count(access.Remoting, err) && !d.warned.Swap(true) && !d.guard.Warn(d.from, fmt.Sprint("code ", req.Code), err) {
		d.warned.Store(false)
	}
}
