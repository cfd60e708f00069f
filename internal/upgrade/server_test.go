package upgrade

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/cli"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

// The accounts of the directory lone.
var (
	admin = remoting.Credentials{AccessKey: "admin", SecretKey: "only-for-this-test"}
	clerk = remoting.Credentials{AccessKey: "clerk", SecretKey: "also-for-this-test"}
)

func TestMain(m *testing.M) {
	if err := errors.Join(os.Setenv("CONTRAIL_ACCESS_KEY", admin.AccessKey), os.Setenv("CONTRAIL_SECRET_KEY", admin.SecretKey)); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// eventually's minute only bounds a test that would otherwise hang.
func eventually(t *testing.T, holds func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := holds(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// contrail runs a command line, and returns what it printed.
func contrail(t *testing.T, args ...string) (stdout, stderr string, status int) {
	var out, notices bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	status = cli.Run(ctx, args, strings.NewReader(""), &out, &notices)
	return out.String(), notices.String(), status
}

func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	out, notices, status := contrail(t, args...)
	if status != 0 {
		t.Fatalf("%v ended with %d:\n%s%s", args, status, out, notices)
	}
	return out
}

// process is a whole server, under the real clock.
type process struct {
	t      *testing.T
	server atomic.Pointer[server.Server]
	stop   func()

	mu     sync.Mutex
	logged bytes.Buffer
}

// launch returns at once, since a replica may have to wait for its peers.
func launch(t *testing.T, cfg server.Config) *process {
	p := &process{t: t}
	cfg.Log = slog.New(slog.NewTextHandler(io.MultiWriter(p, t.Output()), nil))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := server.Run(ctx, cfg, p.server.Store); err != nil {
			t.Errorf("the server ended with: %v", err)
		}
	})
	p.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(p.stop)
	return p
}

func serve(t *testing.T, dir string) *process {
	return launch(t, server.Config{Settings: settings(t, "storePathRootDir="+dir, "cleanResourceInterval=50ms")})
}

func (p *process) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.logged.Write(line)
}

// rebuilt reports whether it has taken a view or its state for damaged.
func (p *process) rebuilt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return bytes.Contains(p.logged.Bytes(), []byte("rebuilding"))
}

func (p *process) ready() *server.Server {
	p.t.Helper()
	eventually(p.t, func() error {
		if p.server.Load() == nil && p.t.Failed() {
			p.t.FailNow()
		} else if p.server.Load() == nil {
			return errors.New("the server has not started")
		}
		return nil
	})
	return p.server.Load()
}

func (p *process) command(line string) []string {
	return append(strings.Fields(line), "-n", p.ready().NameServerAddr().String())
}

func (p *process) run(line string) string {
	p.t.Helper()
	return succeeds(p.t, p.command(line)...)
}

// says waits until a command prints all of some texts.
func (p *process) says(line string, texts ...string) {
	p.t.Helper()
	eventually(p.t, func() error {
		out, notices, _ := contrail(p.t, p.command(line)...)
		if i := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(out+notices, text) }); i >= 0 {
			return fmt.Errorf("%s lacks %s:\n%s%s", line, texts[i], out, notices)
		}
		return nil
	})
}

// fate is the part of the JSON of find and why that says what became of a message.
type fate struct {
	Topic, OffsetID, State, Body string
	Copies                       []struct{ Topic, State string }
	Groups                       []struct{ Group, Outcome, Evidence string }
}

func (p *process) ask(command, key string) (f fate) {
	p.t.Helper()
	check(p.t, json.Unmarshal([]byte(p.run(command+" --json "+key)), &f))
	return f
}

// tells checks what find and why say of each key: the topic, offset id and state of its message, its
// copies, and each group's outcome. The body must be whole, and the id must lead to it too.
func (p *process) tells(want map[string]string) {
	p.t.Helper()
	for key, line := range want {
		f := p.ask("find", key)
		expect(p.t, "the body of "+key, strings.TrimRight(f.Body, "."), "body of "+key)
		expect(p.t, "the body at "+f.OffsetID, p.ask("find", f.OffsetID).Body, f.Body)
		got := fmt.Sprint(f.Topic, " ", f.OffsetID, " ", f.State)
		for _, c := range f.Copies {
			got += fmt.Sprintf(", copy %s in %s", c.State, c.Topic)
		}
		for _, g := range p.ask("why", key).Groups {
			got += fmt.Sprintf("; %s %s (%s)", g.Group, g.Outcome, g.Evidence)
		}
		expect(p.t, key, got, line)
	}
}

// call sends a client's request. pairs are its fields' names and values in turn.
func (p *process) call(as remoting.Credentials, code remoting.Code, pairs ...string) *remoting.Command {
	p.t.Helper()
	conn, err := (&remoting.Dialer{Credentials: as}).Dial(p.t.Context(), p.ready().BrokerAddr().String())
	check(p.t, err)
	defer conn.Close()
	var fields remoting.Fields
	for pair := range slices.Chunk(pairs, 2) {
		fields = fields.With(pair[0], pair[1])
	}
	reply, err := conn.Call(p.t.Context(), remoting.NewRequest(code, fields, nil))
	check(p.t, err)
	return reply
}

// tryPull reads queue 0 of a topic as Apache's tools do, which leaves no history.
func (p *process) tryPull(as remoting.Credentials, topic string, from int) *remoting.Command {
	p.t.Helper()
	return p.call(as, protocol.PullMessage, "consumerGroup", "TOOLS_CONSUMER", "topic", topic, "queueId", "0", "queueOffset", fmt.Sprint(from),
		"maxMsgNums", "32", "sysFlag", fmt.Sprint(protocol.PullHasSubscription), "subscription", "*")
}

// delivers waits until a pull gets exactly some keys.
func (p *process) delivers(topic string, from int, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		reply := p.tryPull(admin, topic, from)
		if got := keysIn(p.t, reply.Body); got != want {
			return fmt.Errorf("%s from %d has %q (%s), want %q", topic, from, got, reply.Remark, want)
		}
		return nil
	})
}

func (p *process) offset(group, topic string) string {
	p.t.Helper()
	return string(p.call(admin, protocol.QueryConsumerOffset, "consumerGroup", group, "topic", topic, "queueId", "0").Fields.Get("offset"))
}

// leaderOf waits until these are all the members, and all are current.
func leaderOf(members ...*process) (leader *process) {
	members[0].t.Helper()
	eventually(members[0].t, func() error {
		for _, leader = range members {
			if g := leader.ready().Replicas(); g.Self().Role == protocol.RoleLeader {
				if len(g.Replicas) != len(members) || g.Refusal != "" || slices.ContainsFunc(g.Replicas, func(r protocol.ReplicaStatus) bool {
					return r.Health != protocol.HealthCurrent || r.Role == protocol.RoleJoining || r.Reason != ""
				}) {
					return fmt.Errorf("the members are not all current: %+v", g)
				}
				return nil
			}
		}
		return errors.New("there is no leader")
	})
	return leader
}

func stopAll(all ...*process) {
	var stopping sync.WaitGroup
	for _, p := range all {
		stopping.Go(p.stop)
	}
	stopping.Wait()
}
