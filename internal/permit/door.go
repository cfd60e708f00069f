package permit

import (
	"net/netip"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Door identifies the senders of one connection's requests. Only that connection's reader uses it.
type Door struct {
	guard     *access.Guard
	from      netip.AddrPort
	anonymous *access.Caller
	claim     access.Claim // the last one
	signer    remoting.Signer
	warned    bool
}

// NewDoor returns the door of a connection.
func NewDoor(guard *access.Guard, from netip.AddrPort) *Door {
	return &Door{guard: guard, from: from, anonymous: guard.Anonymous(from.Addr())}
}

// Identify returns who sent a request, which for an unsigned one is an anonymous caller. It
// allocates nothing while the sender and the accounts stay the same.
func (d *Door) Identify(req *remoting.Command) (*access.Caller, error) {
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
	caller, err := d.Identify(req)
	if err == nil {
		err = need.Check(caller, req.Fields)
	}
	switch {
	case err == nil:
		return caller, nil
	case caller != nil && caller.Name() != "" && need.change != "":
		need.Audit(caller, req, err)
	default:
		d.Refused(req, err)
	}
	return nil, err
}

// Refused logs the first refusal of a connection; all of them would let a stranger fill the disk.
// The access key is left out, since people mix it up with the secret one.
func (d *Door) Refused(req *remoting.Command, reason error) {
	if !d.warned {
		d.warned = true
		d.guard.Log.Warn("refused a request; further refusals on its connection are not logged", "peer", d.from, "code", req.Code, "reason", reason)
	}
}
