package namesrv

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func (s *session) registerOrWarn(req *remoting.Command) response {
	r := s.register(req)
	if r.code != protocol.Success && !s.warned {
		// Apache's broker reports a refusal only in a log file, and seems to have started well.
		s.table.log.Warn("refused a broker's registration", "peer", s.conn.RemoteAddr(), "reason", r.remark)
		s.warned = true
	}
	return r
}

func (s *session) register(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	r := registration{
		Broker:          readBroker(&fields),
		replicationAddr: fields.OptionalText("haServerAddr"),
		actingMaster:    fields.BoolOr("enableActingMaster", false),
		lease:           defaultLease,
		owner:           s,
	}
	if millis := fields.Int64Or("heartbeatTimeoutMillis", 0); millis > 0 {
		r.lease = time.Duration(min(millis, maxLease.Milliseconds())) * time.Millisecond
	}
	checksum := fields.Int64Or("bodyCrc32", 0)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	if err := checkBroker(&r); err != nil {
		return failure(err)
	}
	version, topics, err := decodeTopics(req.Body, checksum, fields.BoolOr("compressed", false))
	if err != nil {
		return failure(fmt.Errorf("the registration's body cannot be read: %w", err))
	}
	r.version, s.registered = version, true
	master, err := s.table.register(r, topics)
	if err != nil {
		return failure(err)
	}
	if r.ID == protocol.MasterID || master.replicationAddr == "" {
		return response{}
	}
	return response{fields: remoting.Fields{}.With("masterAddr", master.Addr).With("haServerAddr", master.replicationAddr)}
}

func readBroker(fields *remoting.FieldReader) Broker {
	return Broker{
		Cluster: fields.Text("clusterName"), Name: fields.Text("brokerName"),
		ID: fields.Int64("brokerId"), Addr: readAddr(fields), CreatesGroups: fields.BoolOr("createsGroups", false),
		StableAddr: fields.OptionalText("stableAddr"), GRPCAddr: fields.OptionalText("grpcAddr"), Forwards: fields.BoolOr("forwards", false),
	}
}

// readAddr returns a process's own address. A leader gives its group's stable one as "brokerAddr",
// which is all that Apache's name server reads.
func readAddr(fields *remoting.FieldReader) string {
	return cmp.Or(fields.OptionalText("memberAddr"), fields.Text("brokerAddr"))
}

// checkBroker keeps one broker from spoiling the routes of all: the official Go client cuts
// addresses out of the JSON at commas, and unescapes nothing.
func checkBroker(r *registration) error {
	if max(len(r.Cluster), len(r.Name), len(r.Addr), len(r.replicationAddr), len(r.StableAddr), len(r.GRPCAddr)) > maxNameLength {
		return fmt.Errorf("a name or address of the broker is longer than %d bytes", maxNameLength)
	}
	if r.ID < 0 {
		return fmt.Errorf("brokerId is %d; it must not be negative", r.ID)
	}
	return cmp.Or(checkAddr("brokerAddr", r.Addr, "brokerIP1"),
		checkAddr("stableAddr", cmp.Or(r.StableAddr, r.Addr), "stableAddress"), checkAddr("grpcAddr", cmp.Or(r.GRPCAddr, r.Addr), "stableGrpcAddress"))
}

func checkAddr(field, addr, setting string) error {
	// Java writes IPv6 addresses without brackets, so the last colon counts.
	colon := strings.LastIndexByte(addr, ':')
	_, err := strconv.ParseUint(addr[colon+1:], 10, 16)
	unsafe := func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`,"\{}<>&`, c) }
	if colon < 1 || err != nil || strings.ContainsFunc(addr, unsafe) {
		return fmt.Errorf("%s %q is not host:port; check %s", field, addr, setting)
	}
	return nil
}

func (s *session) unregister(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	b := readBroker(&fields)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	s.table.unregister(b)
	return response{}
}

func (s *session) compareVersion(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	addr := readAddr(&fields)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	var theirs protocol.DataVersion
	if err := protocol.Unmarshal(req.Body, &theirs); err != nil {
		return failure(fmt.Errorf("the body is not a data version: %.200w", err))
	}
	ours, known := s.table.renew(addr)
	r := response{fields: remoting.Fields{}.With("changed", strconv.FormatBool(!known || ours != theirs))}
	if known {
		r.body = ours
	}
	return r
}

func (s *session) heartbeat(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	addr := readAddr(&fields)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	s.table.renew(addr)
	return response{}
}

// withdraw heeds only the connection by which the broker registered.
func (s *session) withdraw(f *remoting.FieldReader) response {
	t, addr, topic := s.table, readAddr(f), f.Text("topic")
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.mu.members[addr]; m != nil && m.owner == s {
		delete(t.mu.groups[m.Name].topics, topic)
	}
	return response{}
}
