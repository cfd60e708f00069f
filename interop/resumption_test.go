package interop

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

var kills = flag.Int("kills", 0, "how many leaders TestMeasureResumption kills in each layout")

const (
	// killPace lets some seven groups run at a time, most of which only wait for a client's timer.
	killPace = 4 * time.Second
	// routePeriod is how often Apache's clients ask for routes.
	routePeriod = 30 * time.Second
)

// TestMeasureResumption prints the table of docs/failover.md, and judges no time.
func TestMeasureResumption(t *testing.T) {
	onlyOnContrail(t)
	if *kills == 0 {
		t.Skip("it is a measurement; ask for it with -kills 20")
	}
	java5.java(t)
	layouts, columns := []layout{onFollowers, onLeader, noBalancer}, []string{"java5 sends", "go sends", "java5 consumes", "go consumes"}
	var mu sync.Mutex
	var trials sync.WaitGroup
	times := map[string][]time.Duration{}
	pace := time.Tick(killPace)
	for round := range *kills {
		for _, l := range layouts {
			// Without a balancer all depends on when the clients next ask, so the kills cover that period.
			// The longest trials go first.
			wait := time.Second
			if l == noBalancer {
				wait += routePeriod * time.Duration(*kills-1-round) / time.Duration(*kills)
			}
			trials.Go(func() {
				t.Run(fmt.Sprint(l, " ", round), func(t *testing.T) {
					taken := resume(t, l, wait)
					t.Log(taken)
					mu.Lock()
					defer mu.Unlock()
					for column, d := range taken {
						times[string(l)+column] = append(times[string(l)+column], d)
					}
				})
			})
			<-pace
		}
	}
	trials.Wait()
	fmt.Print("| p50 / p95 | Java sends | Go sends | Java consumes | Go consumes |\n|---|---:|---:|---:|---:|\n")
	for _, l := range layouts {
		fmt.Printf("| %s |", l)
		for _, column := range columns {
			if sorted := slices.Sorted(slices.Values(times[string(l)+column])); len(sorted) > 0 {
				rank := func(percent int) float64 { return sorted[(len(sorted)*percent+99)/100-1].Seconds() }
				fmt.Printf(" %.1f / %.1f s |", rank(50), rank(95))
			}
		}
		fmt.Println()
	}
}

// resume kills a fresh group's leader. It returns the time until each producer, which has one thread,
// has had a later send acknowledged, and until each consumer has a message that was stored later.
func resume(t *testing.T, l layout, wait time.Duration) map[string]time.Duration {
	g, libs := startLayout(t, l, 1), []library{java5, golang}
	old := leaderAmong(t, g.members)
	var mu sync.Mutex
	var killed, dead time.Time // the signal, and the end of the process
	taken, consumers, senders := map[string]time.Duration{}, map[string]*member{}, map[string]func(string) error{}
	for _, lib := range libs {
		consumers[lib.name] = g.withNewGroup().pushConsumer(lib)
		p := g.producerWith(lib, client.ProducerConfig{Impatient: true})
		senders[lib.name] = func(body string) error {
			began := time.Now()
			_, err := p.Send(client.Sync, nil, g.message(body))
			mu.Lock()
			defer mu.Unlock()
			if column := lib.name + " sends"; err == nil && !dead.IsZero() && began.After(dead) && taken[column] == 0 {
				taken[column] = time.Since(killed)
			}
			return err
		}
	}
	g.producer(golang).sendBodies("hello")
	for _, m := range consumers {
		m.await("hello")
	}
	time.Sleep(wait - time.Second)
	load := startStream(t, streamPace, senders)
	load.flows()
	time.Sleep(time.Second)

	killed = time.Now()
	check(t, old.Kill())
	mu.Lock()
	dead = time.Now()
	mu.Unlock()
	await(t, "a survivor to store a message", func() bool {
		return call(t, without(g.members, old)[0].broker, wire.SendShort, wire.Fields{
			"a": "marker", "b": g.topic, "c": "TBW102", "d": "1", "e": "0", "f": "0", "g": "1", "h": "0",
		}, "marker").Code == wire.Success
	})
	load.flows()
	load.stop()
	for name, m := range consumers {
		taken[name+" consumes"] = m.awaitCopies("marker", 1)[0].Arrived.Sub(killed)
	}
	return taken
}
