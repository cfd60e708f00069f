//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/registrar"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/interop/apache"
)

// clusterSize is a cluster of simulated brokers: real registrars with nothing behind them.
type clusterSize struct{ groups, topics int }

var clusterSizes = []clusterSize{{10, 1000}, {100, 1000}, {100, 10_000}, {300, 1000}}

const (
	groupMembers = 3
	// Every group has the wide topic, and the first two have the narrow one.
	wideTopic, narrowTopic = "wide", "narrow"
	routeAskers            = 8
)

// measureRoutes returns a table of what a name server spends on each size of cluster.
func (b *benchmark) measureRoutes(ctx context.Context) (string, error) {
	if err := buildContrail(ctx, b); err != nil {
		return "", err
	}
	lines := []string{
		"| Groups of 3 | Topics on each | All register | Their CPU | Slowest route meanwhile | Memory | Route over 2 groups | Route over all | Its size |",
		strings.Repeat("|---:", 9) + "|",
	}
	for _, size := range clusterSizes {
		log.Printf("%d groups of %d topics", size.groups, size.topics)
		cells, err := b.measureCluster(ctx, size)
		if err != nil {
			return "", err
		}
		lines = append(lines, tableLine(cells))
	}
	return strings.Join(append(lines, "", "Machine: "+describeMachine(b.scratch)+".", ""), "\n"), nil
}

func (b *benchmark) measureCluster(ctx context.Context, size clusterSize) (cells []string, err error) {
	s, err := b.launchNameServer(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.discard()) }()

	// All register at once, as they do when a name server has restarted.
	var (
		probing  sync.WaitGroup
		slowest  time.Duration
		probeErr error
	)
	registering, registered := context.WithCancel(ctx)
	probing.Go(func() { slowest, probeErr = slowestRoute(registering, s.nameServer) })
	began := time.Now()
	brokers := simulate(size, s.nameServer)
	for _, r := range brokers {
		defer r.Close()
	}
	for _, r := range brokers {
		r.Sync(ctx)
	}
	took := time.Since(began)
	registered()
	probing.Wait()
	cpu, cpuErr := processTime(s.pids[0])
	resident, residentErr := residentAnon(s.pids)
	narrow, _, narrowErr := b.askRoutes(ctx, s, narrowTopic, 2)
	wide, wideBytes, wideErr := b.askRoutes(ctx, s, wideTopic, size.groups)
	return []string{
		strconv.Itoa(size.groups), withCommas(int64(size.topics)),
		seconds.format(took.Seconds()), seconds.format(cpu.Seconds()), seconds.format(slowest.Seconds()), bytesResident.format(float64(resident)),
		seconds.format(narrow.Seconds()), seconds.format(wide.Seconds()), rounded(float64(wideBytes)/1e3) + " kB",
	}, errors.Join(probeErr, cpuErr, residentErr, narrowErr, wideErr)
}

func (b *benchmark) launchNameServer(ctx context.Context) (*server, error) {
	offset, err := apache.FreePortOffset()
	if err != nil {
		return nil, err
	}
	s := &server{nameServer: loopback(apache.NameServerPort + offset)}
	if s.dir, err = os.MkdirTemp(b.scratch, "namesrv-"); err != nil {
		return nil, err
	}
	return s, s.spawn(ctx, s.dir, b.contrail, "serve", "--role", "namesrv", "--port-offset", strconv.Itoa(offset))
}

// simulate starts the registrars. Nothing dials the addresses that they give.
func simulate(size clusterSize, nameServer string) []*registrar.Registrar {
	topic := func(name string) protocol.TopicConfig {
		return protocol.TopicConfig{TopicName: name, ReadQueueNums: 8, WriteQueueNums: 8, Perm: protocol.PermRead | protocol.PermWrite}
	}
	common := []protocol.TopicConfig{topic(wideTopic)}
	for i := range size.topics - 1 {
		common = append(common, topic(fmt.Sprintf("orders-and-payments-%05d", i)))
	}
	var all []*registrar.Registrar
	for group := range size.groups {
		topics := common
		if group < 2 {
			topics = append(slices.Clone(common), topic(narrowTopic))
		}
		for id := range int64(groupMembers) {
			all = append(all, registrar.Start(registrar.Config{
				Cluster: "DefaultCluster", BrokerName: fmt.Sprintf("broker-%03d", group),
				Addr:  netip.MustParseAddrPort(loopback(20_000 + len(all))),
				Place: registrar.Place{ID: id, Term: 1}, Permission: protocol.PermRead | protocol.PermWrite,
				Remote: []string{nameServer}, Topics: func() []protocol.TopicConfig { return topics }, Log: slog.Default(),
			}))
		}
	}
	return all
}

func askRoute(ctx context.Context, client *remoting.Client, topic string) (*remoting.Command, error) {
	return client.Call(ctx, remoting.NewRequest(protocol.GetRoute, remoting.Fields{}.With("topic", topic), nil))
}

// slowestRoute asks a hundred times a second, until ctx ends.
func slowestRoute(ctx context.Context, nameServer string) (slowest time.Duration, err error) {
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	client, err := remoting.Dial(asking, nameServer)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		began := time.Now()
		if _, err := askRoute(asking, client, narrowTopic); err != nil {
			return 0, err
		}
		slowest = max(slowest, time.Since(began))
	}
	return slowest, nil
}

// askRoutes returns the server's CPU time for one route, which must have that many whole groups.
func (b *benchmark) askRoutes(ctx context.Context, s *server, topic string, groups int) (cost time.Duration, size int, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client, err := remoting.Dial(ctx, s.nameServer)
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()
	first, err := askRoute(ctx, client, topic)
	if err != nil {
		return 0, 0, err
	}
	if got := strings.Count(string(first.Body), "127.0.0.1:"); got != groups*groupMembers {
		return 0, 0, fmt.Errorf("the route of %s has %d of %d brokers", topic, got, groups*groupMembers)
	}
	before, err := processTime(s.pids[0])
	if err != nil {
		return 0, 0, err
	}
	var (
		asking sync.WaitGroup
		asked  atomic.Int64
		errs   [routeAskers]error
	)
	for i := range errs {
		asking.Go(func() {
			for end := time.Now().Add(b.turn); errs[i] == nil && time.Now().Before(end); asked.Add(1) {
				_, errs[i] = askRoute(ctx, client, topic)
			}
		})
	}
	asking.Wait()
	after, err := processTime(s.pids[0])
	return (after - before) / time.Duration(max(asked.Load(), 1)), len(first.Body), errors.Join(append(errs[:], err)...)
}
