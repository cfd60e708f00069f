// Package permit joins the remoting protocol to package access, for the broker and the name server
// alike: a [Door] finds out who sent a request, and a [Need], which stands beside each handler in
// its table, says what that caller must be allowed.
package permit

import (
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Need is what a request requires of its caller. The zero value is met by nobody.
//
// A need for nothing but Create, Update or Delete marks its request as an administrative change,
// which is audited.
type Need struct {
	check  func(*access.Caller, remoting.Fields) error
	public bool
	change string // empty unless it is audited
}

// Public is for what clients ask without signing. A signature is not looked at.
func Public() Need { return Need{public: true} }

// Account needs any account. It is for requests that touch nothing of others, and for handlers
// that find their resources in a body or a record, and ask the caller themselves.
func Account() Need {
	return Need{check: func(c *access.Caller, _ remoting.Fields) error { return c.CheckAccount() }}
}

// Topic needs one of some actions on the topic that a header field names.
func Topic(actions access.Actions, field string) Need {
	return named(actions, field, "topic", access.Topic)
}

// Messages needs what it takes to see the messages in the topic that a header field names.
func Messages(field string) Need {
	return Need{check: func(c *access.Caller, fields remoting.Fields) error {
		return c.Check(access.Messages(string(fields.Get(field))))
	}}
}

// Group needs one of some actions on the group that a header field names.
func Group(actions access.Actions, field string) Need {
	return named(actions, field, "group", access.Group)
}

// Cluster needs one of some actions on the cluster.
func Cluster(actions access.Actions) Need {
	return named(actions, "", "cluster", func(string) access.Resource { return access.Cluster() })
}

func named(actions access.Actions, field, kind string, resource func(string) access.Resource) Need {
	n := Need{check: func(c *access.Caller, fields remoting.Fields) error {
		return c.Check(actions, resource(string(fields.Get(field))))
	}}
	if actions&^(access.Create|access.Update|access.Delete) == 0 {
		n.change = strings.ToLower(strings.Join(access.ActionNames(actions), " or ")) + " " + kind
	}
	return n
}

// Admin needs an administrator, for a change that is audited under the given name.
func Admin(change string) Need {
	return Need{change: change, check: func(c *access.Caller, _ remoting.Fields) error { return c.CheckAdmin() }}
}

// Peer needs one of the cluster's own servers.
func Peer() Need {
	return Need{check: func(c *access.Caller, _ remoting.Fields) error { return c.CheckPeer() }}
}

// And needs both.
func (n Need) And(other Need) Need {
	changes := slices.DeleteFunc([]string{n.change, other.change}, func(change string) bool { return change == "" })
	return Need{change: strings.Join(changes, ", "), check: func(c *access.Caller, fields remoting.Fields) error {
		if err := n.Check(c, fields); err != nil {
			return err
		}
		return other.Check(c, fields)
	}}
}

// Audited marks the request as an administrative change, and names that.
func (n Need) Audited(change string) Need {
	n.change = change
	return n
}

// Check says why a caller does not meet the need, or nil.
func (n Need) Check(c *access.Caller, fields remoting.Fields) error {
	switch {
	case n.public:
		return nil
	case n.check == nil:
		return fault.Forbidden.Errorf("no rule lets anybody make that request")
	}
	return n.check(c, fields)
}
