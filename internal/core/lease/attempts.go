package lease

import (
	"context"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
)

// A lease whose reply is lost would be renewed for hours for a client that never saw it. The client
// repeats its request under the same name, and so with the same ticket, by which its leases are found.

// spareTickets is how many a hall gathers at the least before it drops those without a lease.
const spareTickets = 4096

// repeatable reports whether a request may be a repeat, or have one.
func (req *Request) repeatable() bool { return req.Renew && req.Attempt != "" }

func ticketOf(req *Request) control.Ticket {
	if !req.repeatable() {
		return control.Ticket(rand.Uint32())
	}
	return control.Ticket(hash([]byte(req.Client + "\x00" + req.Attempt)))
}

func hash(text []byte) uint32 {
	h := fnv.New32a()
	_, _ = h.Write(text) // It never fails.
	return h.Sum32()
}

// attempt is a repeatable receive that is under way.
type attempt struct {
	stop  context.CancelFunc
	ended chan struct{}
}

// begin waits out an earlier receive with a ticket, since nobody listens for its reply any more.
// The context ends when a later one does the same.
func (h *hall) begin(ctx context.Context, t control.Ticket) (_ context.Context, end func()) {
	own := &attempt{ended: make(chan struct{})}
	ctx, own.stop = context.WithCancel(ctx)
	h.mu.Lock()
	earlier := h.mu.attempts[t]
	h.mu.attempts[t] = own
	h.mu.Unlock()
	if earlier != nil {
		earlier.stop()
		<-earlier.ended
	}
	return ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.mu.attempts[t] == own {
			delete(h.mu.attempts, t)
		}
		own.stop()
		close(own.ended)
	}
}

// remember follows a grant that has been applied.
func (h *hall) remember(t control.Ticket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mu.granted[t] = struct{}{}
}

// mayHaveLeases spares a first request the search for them.
func (r *round) mayHaveLeases() bool {
	h := r.hall
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.mu.granted) >= h.mu.recallAt {
		granted, leases := make(map[control.Ticket]struct{}), 0
		for _, src := range r.sources() {
			r.table.Read(src.key, func(l *leasing.Lane) {
				leases += l.Count()
				for lease := range l.Delivered(leasing.Never) {
					if lease.Renewals > 0 {
						granted[lease.Ticket] = struct{}{}
					}
				}
			})
		}
		// The next search is so far off that each grant pays a constant share of it.
		h.mu.granted, h.mu.recallAt = granted, 2*len(granted)+leases/MaxBatch+spareTickets
	}
	_, ok := h.mu.granted[r.grants.Ticket]
	return ok
}

// repeat returns what an earlier request with the same name was granted, and still holds. Once that
// has been renewed it is given back instead, so that a reply which never gets through uses up attempts.
// So it is if a message cannot be read, which a plan then deals with.
func (r *round) repeat() (again []Delivery) {
	if !r.mayHaveLeases() {
		return nil
	}
	reader, now := r.cfg.Store.NewReader(), time.Now().UnixMilli()
	defer reader.Close()
	// A lease that its client has given back has no renewals, and so it has seen that one.
	unseen := func(l *leasing.Lease) bool {
		return l.Ticket == r.grants.Ticket && l.Holder == r.request.Client && l.UntilMillis > now && l.Renewals > 0
	}
	for _, src := range r.sources() {
		var own []leasing.Lease
		r.table.Read(src.key, func(l *leasing.Lane) {
			for lease := range l.Delivered(leasing.Never) {
				if unseen(&lease) {
					own = append(own, lease)
				}
			}
		})
		giveBack, before := r.group.Paused || slices.ContainsFunc(own, func(l leasing.Lease) bool { return l.Renewals < maxRenewals }), len(again)
		for i := 0; i < len(own) && !giveBack; i++ {
			out, record, err := reader.AppendAt(r.buffer(), own[i].Position)
			if giveBack = err != nil; !giveBack {
				r.bytes, again = out, append(again, src.delivery(record, &own[i], time.Duration(own[i].UntilMillis-now)*time.Millisecond))
			}
		}
		if giveBack {
			again = again[:before]
			r.change(src.key, leasing.Never, control.Deferred, 0, unseen)
			r.hall.wake()
		}
	}
	return again
}
