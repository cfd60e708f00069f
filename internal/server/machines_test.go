package server_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/cli"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

// machine runs one replica at a time, on a disk in memory.
type machine struct {
	t      *testing.T
	offset int
	disk   *disktest.Disk
	edit   func(*server.Config)
	server atomic.Pointer[server.Server]
	hasty  atomic.Bool // its last start was ready without waiting out its peers
	stop   func() error
	ended  chan struct{}

	mu     sync.Mutex
	logged bytes.Buffer
}

type machines []*machine

var usedOffsets sync.Map

func newMachines(t *testing.T, count int, edit func(*server.Config)) (all machines) {
	for len(all) < count {
		m := &machine{t: t, offset: 3000 + 20*mathrand.IntN(450), disk: disktest.New(), edit: edit} // Steps of 10 would let 8081 meet another's 10911.
		taken := func(port int) bool {
			l, err := net.Listen("tcp", m.addr(port))
			return err != nil || l.Close() != nil
		}
		if _, used := usedOffsets.LoadOrStore(m.offset, true); !used && !slices.ContainsFunc([]int{9876, 10909, 10911, 10912, 8080, 8081}, taken) {
			all = append(all, m)
		}
	}
	return all
}

// newGroup makes the test parallel, and starts the members of a group.
func newGroup(t *testing.T, count int, edit func(*server.Config), sets ...string) machines {
	t.Parallel()
	group := newMachines(t, count, edit)
	group.start(sets...)
	return group
}

// start starts them as each other's peers.
func (ms machines) start(sets ...string) {
	for _, m := range ms {
		m.start(ms, sets...)
	}
}

const rootSecret = "a long secret key"

func withAccounts(cfg *server.Config) {
	cfg.AdminKey, cfg.AdminSecret, cfg.ClusterSecret = "root", rootSecret, "shared"
}

func (m *machine) addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port+m.offset) }
func (m *machine) peer() string         { return m.addr(protocol.DefaultPeerPort) }

func (ms machines) join(port int) string {
	var addrs []string
	for _, m := range ms {
		addrs = append(addrs, m.addr(port))
	}
	return strings.Join(addrs, ";")
}

func (m *machine) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logged.Write(p)
}

func (m *machine) log() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logged.String()
}

func (m *machine) start(peers machines, sets ...string) {
	settings, _, err := config.Load("", append([]string{
		"storePathRootDir=/data", "maxHashSlotNum=100", "mappedFileSizeCommitLog=16KiB", "replicaPeers=" + peers.join(protocol.DefaultPeerPort),
	}, sets...))
	if err != nil {
		m.t.Fatal(err)
	}
	cfg := server.Config{Settings: settings, PortOffset: m.offset, FS: m.disk, Log: slog.New(slog.NewTextHandler(m, nil))}
	if m.edit != nil {
		m.edit(&cfg)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	m.hasty.Store(false)
	began := time.Now()
	go func() {
		defer close(ended)
		err = server.Run(ctx, cfg, func(s *server.Server) {
			m.hasty.Store(time.Since(began) < server.PlaceWait)
			m.server.Store(s)
		})
		m.server.Store(nil)
	}()
	stop := func() error {
		cancel()
		<-ended
		return err
	}
	m.stop, m.ended = stop, ended
	m.t.Cleanup(func() {
		if err := stop(); m.t.Failed() {
			m.t.Logf("%s ended with %v:\n%s", m.peer(), err, m.log())
		}
	})
}

// eventually asks less often as it waits, so that waiting tests leave the cores to the others.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(min(5*time.Millisecond+time.Since(began)/4, 100*time.Millisecond)) {
		if err := check(); err == nil {
			return
		} else if time.Since(began) > time.Minute {
			t.Fatal(err)
		}
	}
}

// whole waits until these are all the members, and all are current, and returns the leader.
func (ms machines) whole() (leader *machine) {
	ms[0].t.Helper()
	eventually(ms[0].t, func() error {
		for _, leader = range ms {
			if s := leader.server.Load(); s != nil && s.Replicas().Self().Role == protocol.RoleLeader {
				if g := s.Replicas(); len(g.Replicas) != len(ms) || slices.ContainsFunc(g.Replicas, func(r protocol.ReplicaStatus) bool {
					return r.Health != protocol.HealthCurrent || r.Role == protocol.RoleJoining || r.Reason != ""
				}) {
					return fmt.Errorf("%+v", g)
				}
				return nil
			}
		}
		return errors.New("there is no leader")
	})
	return leader
}

func (ms machines) without(m *machine) machines {
	return slices.DeleteFunc(slices.Clone(ms), func(other *machine) bool { return other == m })
}

// says runs a command until its output has all of some texts.
func (ms machines) says(command string, texts ...string) {
	t := ms[0].t
	t.Helper()
	eventually(t, func() error {
		var out bytes.Buffer
		cli.Run(t.Context(), append(strings.Fields(command), "-n", ms.join(9876)), strings.NewReader(""), &out, &out)
		return hasAll(command, out.String(), texts)
	})
}

func hasAll(what, got string, texts []string) error {
	for _, text := range texts {
		if !strings.Contains(got, text) {
			return fmt.Errorf("%s lacks %q:\n%s", what, text, got)
		}
	}
	return nil
}

func (m *machine) serves(path string, texts ...string) {
	m.t.Helper()
	eventually(m.t, func() error {
		resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + m.addr(8080) + path)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return hasAll(path, string(body), texts)
	})
}

func (m *machine) logs(text string) {
	m.t.Helper()
	eventually(m.t, func() error { return hasAll("the log", m.log(), []string{text}) })
}

func (ms machines) options(more ...client.Option) []client.Option {
	return append(more, client.NameServers(ms.join(9876)), client.Logger(slog.New(slog.DiscardHandler)))
}

func (ms machines) producer(more ...client.Option) *client.Producer {
	p, err := client.NewProducer(ms.options(append(more, client.SendTimeout(time.Minute))...)...)
	check(ms[0].t, err)
	ms[0].t.Cleanup(func() { _ = p.Close(context.Background()) })
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, p *client.Producer, m client.Message) (r client.Receipt) {
	t.Helper()
	m.Topic = "orders"
	eventually(t, func() (err error) {
		r, err = p.Send(t.Context(), m)
		return err
	})
	return r
}

func keyed(key string) client.Message { return client.Message{Body: []byte(key), Keys: []string{key}} }

// cutPower ends a machine with no further write, and drops what it had not synced.
func (m *machine) cutPower(keptPercent int) {
	m.disk.Before(func(op disktest.Op) error {
		if disktest.IsDataWrite(op) && strings.Contains(op.Path, "commitlog") {
			return syscall.EIO
		}
		return nil
	})
	left := m.disk.PowerCut(keptPercent, 1)
	_ = m.stop() // Its disk has failed.
	m.disk = left
}

// call asks a machine's broker about queue 0 of "orders", for the group "billing".
func (m *machine) call(code remoting.Code, body string, pairs ...string) (*remoting.Command, error) {
	conn, err := remoting.Dial(m.t.Context(), m.addr(10911))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	values := map[string]string{"consumerGroup": "billing", "topic": "orders", "queueId": "0"}
	for pair := range slices.Chunk(pairs, 2) {
		values[pair[0]] = pair[1]
	}
	var fields remoting.Fields
	for name, value := range values {
		fields = fields.With(name, value)
	}
	return conn.Call(m.t.Context(), remoting.NewRequest(code, fields, []byte(body)))
}

// replies repeats a request until the reply's code, remark, fields or body have a text.
func (m *machine) replies(want string, code remoting.Code, body string, pairs ...string) {
	m.t.Helper()
	eventually(m.t, func() error {
		resp, err := m.call(code, body, pairs...)
		if err != nil {
			return err
		}
		got := fmt.Sprintf("code=%d %s offset=%s next=%s %s", resp.Code, resp.Remark, resp.Fields.Get("offset"), resp.Fields.Get("nextBeginOffset"), resp.Body)
		return hasAll(fmt.Sprint("the reply to ", code), got, []string{want})
	})
}

func sendFields(key string) []string {
	return []string{"producerGroup", "shop", "sysFlag", "0", "bornTimestamp", "1", "flag", "0", "properties", "KEYS\x01" + key + "\x02",
		"defaultTopic", "TBW102", "defaultTopicQueueNums", "1"}
}

func (m *machine) stores(key string) {
	m.t.Helper()
	m.replies("code=0", protocol.SendMessage, key, sendFields(key)...)
}

func (m *machine) refusesSends(reason string) {
	m.t.Helper()
	m.replies(reason, protocol.SendMessage, "refused", sendFields("refused")...)
}

func (m *machine) delivers(from int, want string) {
	m.t.Helper()
	m.replies(want, protocol.PullMessage, "", "queueOffset", fmt.Sprint(from), "maxMsgNums", "32", "sysFlag", "4", "subscription", "*")
}

func (ms machines) exits(command string, want int) {
	t := ms[0].t
	t.Helper()
	var out bytes.Buffer
	if got := cli.Run(t.Context(), append(strings.Fields(command), "-n", ms.join(9876)), strings.NewReader(""), &out, &out); got != want {
		t.Errorf("%s ended with status %d, want %d:\n%s", command, got, want, &out)
	}
}

// endsWith waits for a machine to stop by itself.
func (m *machine) endsWith(texts ...string) {
	m.t.Helper()
	eventually(m.t, func() error {
		select {
		case <-m.ended:
			return nil
		default:
			return errors.New(m.peer() + " runs on")
		}
	})
	check(m.t, hasAll("its error", fmt.Sprint(m.stop()), texts))
}

// isTurnedAway is endsWith for a machine that may say that it is ready only if its peers are too slow to ask.
func (m *machine) isTurnedAway(texts ...string) {
	m.t.Helper()
	if m.endsWith(texts...); m.hasty.Load() {
		m.t.Errorf("%s was ready before it stopped", m.peer())
	}
}

// spoil flips a bit where a machine's log has a text.
func (m *machine) spoil(text string) {
	for _, segment := range m.disk.Glob(m.t, "/data/commitlog/0*") {
		if at := bytes.Index(m.disk.Content(m.t, segment), []byte(text)); at >= 0 {
			m.disk.FlipBit(m.t, segment, int64(at))
		}
	}
}

// answers is replies for a request whose connection may be closed, which reads as "no answer".
func (m *machine) answers(code remoting.Code, text string) {
	m.t.Helper()
	eventually(m.t, func() error {
		resp, err := m.call(code, "")
		if errors.Is(err, syscall.ECONNREFUSED) {
			return err
		}
		got := "no answer"
		if err == nil {
			got = resp.Remark + string(resp.Body)
		}
		return hasAll(fmt.Sprint("the answer to ", code), got, []string{text})
	})
}

// shortLog are the settings under which outgrow works.
var shortLog = []string{"logRetentionBytes=128KiB", "cleanResourceInterval=20"}

// outgrow sends until the start of the log has expired on each machine.
func (ms machines) outgrow(p *client.Producer) {
	t := ms[0].t
	t.Helper()
	for range 20 {
		body := make([]byte, 16<<10)
		_, _ = rand.Read(body)
		send(t, p, client.Message{Body: body})
	}
	eventually(t, func() error {
		for _, m := range ms {
			if kept := m.disk.Glob(t, "/data/commitlog/0*"); kept[0] < fmt.Sprintf("/data/commitlog/%020d", 64<<10) {
				return fmt.Errorf("the log begins with %s", kept[0])
			}
		}
		return nil
	})
}
