package interop

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// loadPace is how often each library sends. maxLoad ends a load that a failing scenario leaves running.
const loadPace, maxLoad = 200 * time.Millisecond, 5000

// A load is official clients that send and consume in a scene's topic while its brokers change.
// No send may fail. Each library has a group, which starts at the last offset wherever it has none.
type load struct {
	scene   *scene
	members map[string]*member
	stop    func()

	mu struct {
		sync.Mutex
		// owed has each acknowledged message, and whether it is one that fails once.
		owed map[string]bool
		// brokers has those of each library's sends, in order.
		brokers map[string][]string
	}
}

// startLoad needs a broker with short delay levels and early checks.
func (s *scene) startLoad(timers bool) *load {
	s.t.Helper()
	l := &load{scene: s, members: map[string]*member{}}
	l.mu.owed, l.mu.brokers = map[string]bool{}, map[string][]string{}
	for _, lib := range libraries {
		own := *s
		own.group = s.group + "-" + lib.name
		l.members[lib.name] = own.consumer(lib, client.ConsumerConfig{Start: client.Last, Failures: 1})
	}
	own := *s
	own.group = s.group + "-orderly"
	l.members["orderly"] = own.consumer(java5, client.ConsumerConfig{Start: client.Last, Style: client.Orderly})
	l.awaitReaders()
	ctx, cancel := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	l.stop = func() { cancel(); sending.Wait() }
	for _, lib := range libraries {
		p := s.producer(lib)
		x, err := lib.client(s.t).NewTransactor(client.TransactorConfig{Connection: s.connection, Group: s.topic + "-" + lib.name, OnCheck: client.Commit}, &inbox{})
		check(s.t, err)
		s.closeAtEnd(x)
		sending.Go(func() { l.send(ctx, lib.name, p, x, timers) })
		s.t.Cleanup(l.stop) // before they close
	}
	return l
}

// awaitReaders probes each queue until every member has had a message from it. A member reports
// its share before it asks for the last offsets, and skips what is sent in between.
func (l *load) awaitReaders() {
	s := l.scene
	s.t.Helper()
	p, tick := s.producer(golang), time.Tick(loadPace)
	for _, m := range l.members {
		await(s.t, "a consumer to take its queues", func() bool { return len(m.share()) > 0 })
		for _, q := range m.share() {
			await(s.t, fmt.Sprint("a consumer to read ", q), func() bool {
				if slices.ContainsFunc(m.records(), func(r client.Record) bool { return r.Queue == q }) {
					return true
				}
				p.sendTo(&q, s.message("probe"))
				<-tick
				return false
			})
		}
	}
}

// send takes the kinds of message in turn. No client repeats an asynchronous send that is refused.
func (l *load) send(ctx context.Context, lib string, p client.Producer, x client.Transactor, timers bool) {
	tick := time.Tick(loadPace)
	for i := 0; i < maxLoad && ctx.Err() == nil; i++ {
		<-tick
		body := fmt.Sprint(lib, "-", i)
		m := l.scene.keyed(body, body)
		send := func() (client.Receipt, error) { return p.Send(client.Sync, nil, m) }
		switch i % 7 {
		case 1:
			send = func() (client.Receipt, error) { return p.Send(client.Async, nil, m) }
		case 2:
			m.Tag = client.Poison
		case 3:
			m.Properties = map[string]string{"DELAY": "1"}
		case 4:
			send = func() (client.Receipt, error) { return x.Send(m, client.Commit) }
		case 5:
			send = func() (client.Receipt, error) { return x.Send(m, client.Undecided) }
		case 6:
			if timers {
				m.Properties = map[string]string{"TIMER_DELAY_SEC": strconv.Itoa(3)}
			}
		}
		receipt, err := send()
		if err != nil {
			l.scene.t.Errorf("the send of %s failed: %v", body, err)
			return
		}
		l.mu.Lock()
		l.mu.owed[body], l.mu.brokers[lib] = m.Tag == client.Poison, append(l.mu.brokers[lib], receipt.Queue.Broker)
		l.mu.Unlock()
	}
}

// awaitSends waits until every library's last two rounds of sends have gone to just these brokers.
func (l *load) awaitSends(brokers ...string) {
	l.scene.t.Helper()
	const rounds = 14
	await(l.scene.t, fmt.Sprint("all producers to send to ", brokers), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return !slices.ContainsFunc(libraries, func(lib library) bool {
			all := l.mu.brokers[lib.name]
			return len(all) < rounds || !slices.Equal(slices.Compact(slices.Sorted(slices.Values(all[len(all)-rounds:]))), brokers)
		})
	})
}

// lastPlainKey waits for Go's client to have sent a broker a message with nothing special about it,
// and returns the key of the newest. Java's turns can give all of those to one queue.
func (l *load) lastPlainKey(broker string) (key string) {
	l.scene.t.Helper()
	await(l.scene.t, "a plain message on "+broker, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for i, name := range l.mu.brokers[golang.name] {
			if name == broker && i%7 == 0 {
				key = fmt.Sprint(golang.name, "-", i)
			}
		}
		return key != ""
	})
	return key
}

// missing returns the acknowledged messages that some group has not consumed, of those sent to a
// broker or, with "", of all. A poisoned one counts only once it has come back for its retry.
func (l *load) missing(broker string) (all []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, m := range l.members {
		consumed := map[string]bool{}
		for _, r := range m.records() {
			consumed[string(r.Body)] = consumed[string(r.Body)] || !l.mu.owed[string(r.Body)] || r.Reconsumes > 0 || name == "orderly"
		}
		for lib, brokers := range l.mu.brokers {
			for i, to := range brokers {
				if body := fmt.Sprint(lib, "-", i); !consumed[body] && (broker == "" || broker == to) {
					all = append(all, name+" lacks "+body+" of "+to)
				}
			}
		}
	}
	return all
}

// drain drains a broker, and checks that by then all that was sent to it has been consumed.
func (l *load) drain(as *scene, broker string, left ...string) {
	t := l.scene.t
	t.Helper()
	out, notices, err := as.contrail("cluster", "drain", broker)
	if err == nil {
		t.Fatalf("%s counts as drained while producers send to it:\n%s%s", broker, out, notices)
	}
	expectContains(t, "the first report", out+notices, broker+" has not drained", "closed ")
	// Only this lets the test be shorter than the time that a route may take.
	l.awaitSends(left...)
	// Unlike --wait, this gives up.
	if !becomes(func() bool {
		out, notices, err = as.contrail("cluster", "drain", broker, "--settle", "1s")
		return err == nil
	}) {
		t.Fatalf("%s does not drain:\n%s%s", broker, out, notices)
	}
	expectContains(t, "the last report", out, broker+" has drained")
	if missing := l.missing(broker); len(missing) > 0 {
		t.Fatalf("%s counts as drained, but %q", broker, missing)
	}
}

// finish stops the producers, and waits for every group to have consumed all that was acknowledged.
func (l *load) finish() {
	l.scene.t.Helper()
	l.stop()
	if !becomes(func() bool { return len(l.missing("")) == 0 }) {
		l.scene.t.Fatalf("acknowledged messages were lost: %q", l.missing(""))
	}
	l.scene.t.Logf("%d groups consumed all %d acknowledged messages", len(l.members), len(l.mu.owed))
}
