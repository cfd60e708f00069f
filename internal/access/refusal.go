package access

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/fault"
)

// linesPerMinute bounds what is logged of refusals, or a stranger could fill the disk.
const linesPerMinute = 60

// Reason is why access is refused.
type Reason string

// The reasons.
const (
	// Unauthenticated is for a caller who has not proved an enabled account, or the cluster secret.
	Unauthenticated Reason = "unauthenticated"
	// Forbidden is for an account that lacks a permission.
	Forbidden Reason = "forbidden"
)

// Protocol is how a request came.
type Protocol string

// The protocols.
const (
	Remoting Protocol = "remoting"
	GRPC     Protocol = "grpc"
	HTTP     Protocol = "http"
)

// denial tells a refusal of access from the other errors of the kind [fault.Forbidden].
type denial struct {
	error
	reason Reason
}

func (r Reason) errorf(format string, args ...any) error {
	return fault.Forbidden.Wrap(denial{fmt.Errorf(format, args...), r})
}

// Refusal is a class of refused requests.
type Refusal struct {
	Protocol Protocol
	Reason   Reason
}

type refusals struct {
	mu     sync.Mutex
	counts map[Refusal]int64
	// lines were logged in the minute that began at since.
	lines int
	since time.Time
}

// Count notes that a request has ended in err, and reports whether that is a refusal of access.
func (g *Guard) Count(via Protocol, err error) bool {
	d, ok := errors.AsType[denial](err)
	if !ok {
		return false
	}
	r := &g.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = make(map[Refusal]int64)
	}
	r.counts[Refusal{via, d.reason}]++
	return true
}

// Refusals returns the count of every class, so that an alert sees a first refusal as a rise.
func (g *Guard) Refusals() map[Refusal]int64 {
	g.refusals.mu.Lock()
	defer g.refusals.mu.Unlock()
	all := make(map[Refusal]int64)
	for _, via := range []Protocol{Remoting, GRPC, HTTP} {
		for _, reason := range []Reason{Unauthenticated, Forbidden} {
			all[Refusal{via, reason}] = g.refusals.counts[Refusal{via, reason}]
		}
	}
	return all
}

// Warn logs a refusal, and reports false if there have been too many to. An unproved access key is
// left out, since people mix it up with the secret one.
func (g *Guard) Warn(from netip.AddrPort, request string, reason error) bool {
	r := &g.refusals
	r.mu.Lock()
	if time.Since(r.since) >= time.Minute {
		r.lines, r.since = 0, time.Now()
	}
	r.lines++
	logged := r.lines <= linesPerMinute
	r.mu.Unlock()
	if logged {
		g.Log.Warn("refused a request; not every refusal is logged", "peer", from, "request", request, "reason", reason)
	}
	return logged
}
