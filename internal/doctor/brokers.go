package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	advertiseFix = "if it is running, restart it with --advertise set to an address that clients reach, and open its port; in a container, publish the same port"
	// diskMargin is how many percent before sends are refused the disk becomes a finding.
	diskMargin = 10
	// halfPatiences is how much longer than anything else a transaction may take: past its last check.
	halfPatiences = 10
)

func (e *exam) examineBrokers(ctx context.Context) error {
	asked := time.Now()
	brokers, err := e.admin.Brokers(ctx)
	answered := time.Now()
	if errors.Is(err, link.ErrNoBroker) {
		e.found(Finding{Kind: NoBroker, Severity: Error, Fix: "start one with 'contrail serve --role broker -n HOST:PORT'; if one is running, its log says why it cannot register"},
			"%v", err)
	} else if err = e.failures(err); err != nil {
		return err
	}
	e.examineNameServers(ctx)
	for i := range brokers {
		if b := &brokers[i]; b.Reached != b.Broker {
			e.Incomplete = true
			e.found(Finding{Kind: Unreachable, Severity: Error, Broker: b.Broker, Fix: advertiseFix},
				"%s advertises %s, where another broker answers: %s", b.Broker, b.Address, b.Reached)
		} else if b.Apache {
			e.Incomplete, e.apache[b.Broker] = true, true
			e.found(Finding{Kind: NotExamined, Severity: Warning, Broker: b.Broker, Fix: "see what it holds: contrail cluster drain " + b.Broker + " --dry-run"},
				"%s is Apache's, so only its groups' members and lag were examined", b.Broker)
		} else {
			e.Brokers, e.brokers[b.Broker], e.now = e.Brokers+1, b, max(e.now, b.Time)
			e.examineIntake(b)
			e.examinePending(b)
			e.examineReplicas(b)
			e.examineData(b)
			e.examineClock(b, asked, answered)
		}
	}
	if e.Brokers == 0 {
		e.now = lookup.Timestamp(answered.UnixMilli()) // Apache's brokers do not tell their time.
	}
	return nil
}

func (e *exam) examineNameServers(ctx context.Context) {
	for _, addr := range e.cluster.Config().NameServers {
		if _, err := e.cluster.Call(ctx, link.Broker{Addr: addr}, remoting.NewRequest(protocol.GetClusterInfo, nil, nil)); err != nil {
			e.found(Finding{Kind: NameServerDown, Severity: Warning, Fix: "start it, or take it out of the clients' and brokers' lists"},
				"the name server at %s does not answer: %v", addr, err)
		}
	}
}

func (e *exam) examineIntake(b *admin.Broker) {
	disk := Finding{Kind: Disk, Severity: Warning, Broker: b.Broker, Fix: fmt.Sprintf(
		"free or add space, or keep messages for less than %v: contrail cluster update fileReservedTime=HOURS --broker %s", millis(b.RetainMillis), b.Broker)}
	if used := b.DiskPercent(); b.Refusal != "" && b.Refusal != pairRefusal(b) {
		disk.Severity = Error
		e.found(disk, "%s refuses sends: %s", b.Broker, b.Refusal)
	} else if used >= float64(b.DiskRefusePercent-diskMargin) {
		e.found(disk, "the disk of %s is %.0f%% full, and sends are refused at %d%%", b.Broker, used, b.DiskRefusePercent)
	}
	if !b.Writable || !b.Readable {
		what := map[[2]bool]string{{true, false}: "sends", {false, true}: "pulls", {}: "sends and pulls"}[[2]bool{b.Readable, b.Writable}]
		e.found(Finding{Kind: Closed, Severity: Warning, Broker: b.Broker, Fix: "unless that is meant: contrail cluster update brokerPermission=6 --broker " + b.Broker},
			"brokerPermission closes %s to %s", b.Broker, what)
	}
}

func (e *exam) examinePending(b *admin.Broker) {
	half := Finding{Kind: OldHalfMessages, Severity: Warning, Broker: b.Broker,
		Fix: "start a producer of their group, whose checker settles them; or list them with 'contrail topic transactions', and use 'topic commit' or 'topic rollback'"}
	if age := millis(int64(b.Time - b.OldestHalfTime)); b.Unresolved > 0 {
		half.Severity, half.Fix = Error, "list them with 'contrail topic transactions', look each up in the producer's database, and use 'topic commit' or 'topic rollback'"
		e.found(half, "%s has %s whose producer gave no verdict in any check", b.Broker, plural.Count(b.Unresolved, "half message"))
	} else if b.Uncommitted > 0 && age > halfPatiences*e.patience {
		e.found(half, "%s has %s without a verdict, the oldest for %v", b.Broker, plural.Count(b.Uncommitted, "half message"), brief(age))
	}
}
