// Package doctor names what is wrong in a cluster, and the fix. It only reads.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
)

// DefaultPatience is twelve of the intervals at which clients commit, and three of those at which
// they divide the queues.
const DefaultPatience = time.Minute

// Kind says which fault was found. The values are a public contract.
type Kind string

// The kinds of finding.
const (
	NameServerDown      Kind = "name-server-down"
	NoBroker            Kind = "no-broker"
	Unreachable         Kind = "unreachable"
	NotExamined         Kind = "not-examined"
	NoLeader            Kind = "no-leader"
	ReplicaDown         Kind = "replica-down"
	ReplicaBehind       Kind = "replica-behind"
	ReplicaDamaged      Kind = "replica-damaged"
	NoFailover          Kind = "no-failover"
	NoSlave             Kind = "no-slave"
	Damaged             Kind = "damaged"
	ViewRepaired        Kind = "view-repaired"
	Clock               Kind = "clock"
	Disk                Kind = "disk"
	Closed              Kind = "closed"
	Draining            Kind = "draining"
	UnevenBrokers       Kind = "uneven-brokers"
	OldHalfMessages     Kind = "old-half-messages"
	Conflict            Kind = "conflicting-subscriptions"
	SharedClientID      Kind = "shared-client-id"
	IdleConsumers       Kind = "more-consumers-than-queues"
	Paused              Kind = "paused"
	NoConsumer          Kind = "no-consumer"
	UnreadQueue         Kind = "unread-queue"
	StuckQueue          Kind = "stuck-queue"
	GrowingLag          Kind = "growing-lag"
	ExpiringBacklog     Kind = "expiring-backlog"
	ExpiringDeadLetters Kind = "expiring-dead-letters"
)

// Severity is an error if messages are being lost or held up, and a warning if they may be.
type Severity string

// The severities, which sort by urgency.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one fault. Its JSON names are a public contract.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Broker   string   `json:"broker,omitempty"`
	Group    string   `json:"group,omitempty"`
	Topic    string   `json:"topic,omitempty"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix"`
}

// Report is the result of an examination.
type Report struct {
	// Findings has the errors first.
	Findings []Finding
	// Brokers and Groups count those examined. Incomplete says that some broker was not.
	Brokers, Groups int
	Incomplete      bool
}

// exam is one examination.
type exam struct {
	Report
	cluster  *link.Client
	admin    *admin.Service
	patience time.Duration
	brokers  map[string]*admin.Broker
	// apache has the names of Apache's brokers, which are not among brokers.
	apache map[string]bool
	// now is by the brokers' clocks, which are those that its times are compared with.
	now lookup.Timestamp
}

// Examine looks at every broker and group. A state that passes by itself, such as a queue without
// a reader during a rebalance, is a finding once it has lasted for patience. If some group is that
// far behind, Examine takes up to 3 s to see which way its lag moves.
func Examine(ctx context.Context, cluster *link.Client, patience time.Duration) (Report, error) {
	e := exam{cluster: cluster, admin: admin.New(cluster), patience: patience, brokers: make(map[string]*admin.Broker), apache: make(map[string]bool)}
	err := e.examineBrokers(ctx)
	if err == nil && e.Brokers+len(e.apache) > 0 {
		err = e.examineGroups(ctx)
	}
	slices.SortStableFunc(e.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return e.Report, cmp.Or(ctx.Err(), err)
}

// found records f, with its problem.
func (e *exam) found(f Finding, format string, args ...any) {
	// A bar is the one character of a name that a shell would act on.
	f.Problem, f.Fix = fmt.Sprintf(format, args...), strings.ReplaceAll(f.Fix, "|", `\|`)
	e.Findings = append(e.Findings, f)
}

// failures turns the brokers' failures into findings, once each, and returns any other error.
func (e *exam) failures(err error) error {
	failed, ok := errors.AsType[*admin.BrokersError](err)
	if !ok {
		return err
	}
	e.Incomplete = true
	for _, f := range failed.Failures {
		if slices.ContainsFunc(e.Findings, func(old Finding) bool {
			return old.Broker == f.Broker.Name && (old.Kind == Unreachable || old.Kind == NotExamined || old.Kind == NoLeader)
		}) {
			continue
		}
		if f.Silent() {
			e.found(Finding{Kind: Unreachable, Severity: Error, Broker: f.Broker.Name, Fix: advertiseFix},
				"%s advertises %s, which cannot be reached from here: %v", f.Broker.Name, f.Broker.Addr, f.Err)
		} else {
			e.found(Finding{Kind: NotExamined, Severity: Warning, Broker: f.Broker.Name, Fix: "doctor needs a Contrail broker, and an account that may read the cluster"},
				"%v was not examined: %v", f.Broker, f.Err)
		}
	}
	return nil
}

func (e *exam) since(t lookup.Timestamp) time.Duration { return millis(int64(e.now - t)) }

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func brief(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return d
	}
	return d.Round(time.Second)
}
