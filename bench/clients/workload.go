//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	bodySize    = 1024
	inFlight    = 256
	turnTimeout = 2 * time.Minute
)

// workload is a row of the table. Every message has a random body, a tag and a key of its own.
type workload struct {
	name, title string
	// count is the messages of a turn.
	count int
	// backlog is set if the turns read messages that were sent before.
	backlog bool
	// untargeted is set where the network's round trip, and not the client, sets the rate.
	untargeted bool
	turn       func(ctx context.Context, lib library, topic string, count int) (sample, error)
}

var workloads = []workload{
	{name: "send", title: "Send: 1 KiB, 64 goroutines", count: 100_000, turn: sendFrom(64)},
	{name: "async", title: "Send asynchronously: 1 KiB, 256 in flight", count: 100_000, turn: sendAsync},
	{name: "lone", title: "Send: 1 KiB, one goroutine", count: 20_000, untargeted: true, turn: sendFrom(1)},
	{name: "consume", title: "Push consumer: a backlog of 1 KiB messages in 8 queues", count: 400_000, backlog: true, turn: consume},
}

func (w workload) run(ctx context.Context, b *broker, count int) (rounds []round, err error) {
	topic, libraries := "bench-"+w.name, [...]library{contrail(b.nameServer), official(b.nameServer)}
	if err := b.createTopic(ctx, topic); err != nil {
		return nil, err
	}
	if w.backlog {
		if _, err := sendFrom(64)(ctx, libraries[0], topic, w.count); err != nil {
			return nil, err
		}
	}
	for i := range count + 1 {
		var r round
		for turn := range libraries {
			at := (i + turn) % len(libraries)
			syscall.Sync()
			ctx, cancel := context.WithTimeout(ctx, turnTimeout)
			r[at], err = w.turn(ctx, libraries[at], topic, w.count)
			if cancel(); err != nil {
				return nil, fmt.Errorf("%T: %w", libraries[at], err)
			}
		}
		if i > 0 {
			log.Printf("%s, round %d: %.0f/s against %.0f/s", w.name, i, r[0].rate, r[1].rate)
			rounds = append(rounds, r)
		}
	}
	return rounds, nil
}

// sample is a rate, and costs per message.
type sample struct{ rate, allocations, bytes, cpuMicros float64 }

// reading is what this process has used so far.
type reading struct {
	at     time.Time
	memory runtime.MemStats
	cpu    time.Duration
}

func read() *reading {
	r := new(reading)
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	runtime.ReadMemStats(&r.memory)
	r.at, r.cpu = time.Now(), time.Duration(usage.Utime.Nano()+usage.Stime.Nano())
	return r
}

func (r *reading) since(start *reading, count int) sample {
	n := float64(count)
	return sample{
		rate: n / r.at.Sub(start.at).Seconds(), cpuMicros: float64((r.cpu - start.cpu).Microseconds()) / n,
		allocations: float64(r.memory.Mallocs-start.memory.Mallocs) / n, bytes: float64(r.memory.TotalAlloc-start.memory.TotalAlloc) / n,
	}
}

// produce measures load, once the producer has its route and its connection.
func produce(ctx context.Context, lib library, topic string, count int, load func(p producer, keys []string) error) (_ sample, err error) {
	body, keys, run := make([]byte, bodySize), make([]string, count), rand.Text()[:6]
	_, _ = rand.Read(body) // It never fails.
	for i := range keys {
		keys[i] = run + "-" + strconv.Itoa(i)
	}
	p, err := lib.producer(topic, body)
	if err != nil {
		return sample{}, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	if err := p.send(ctx, run); err != nil {
		return sample{}, err
	}
	runtime.GC()
	start := read()
	err = load(p, keys)
	return read().since(start, count), err
}

func sendFrom(goroutines int) func(context.Context, library, string, int) (sample, error) {
	return func(ctx context.Context, lib library, topic string, count int) (sample, error) {
		return produce(ctx, lib, topic, count, func(p producer, keys []string) error {
			var sending sync.WaitGroup
			errs := make([]error, goroutines)
			for g := range goroutines {
				sending.Go(func() {
					for i := g; i < count && errs[g] == nil; i += goroutines {
						errs[g] = p.send(ctx, keys[i])
					}
				})
			}
			sending.Wait()
			return errors.Join(errs...)
		})
	}
}

// sendAsync bounds the sends in flight itself, since the official client does not.
func sendAsync(ctx context.Context, lib library, topic string, count int) (sample, error) {
	return produce(ctx, lib, topic, count, func(p producer, keys []string) error {
		results := make(chan error, inFlight)
		done := func(err error) { results <- err }
		for i := range count + inFlight {
			var err error
			if i >= inFlight {
				select {
				case err = <-results:
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
			if i < count && err == nil {
				err = p.sendAsync(ctx, keys[i], done)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// consume is timed from the first message, which leaves out the wait to join the group.
func consume(ctx context.Context, lib library, topic string, count int) (sample, error) {
	var handled atomic.Int64
	first, last := make(chan *reading, 1), make(chan *reading, 1)
	runtime.GC()
	stop, err := lib.consume(ctx, topic, "bench-"+rand.Text(), func() {
		switch handled.Add(1) {
		case 1:
			first <- read()
		case int64(count):
			last <- read()
		}
	})
	if err != nil {
		return sample{}, err
	}
	select {
	case end := <-last:
		return end.since(<-first, count), stop()
	case <-ctx.Done():
		return sample{}, errors.Join(fmt.Errorf("after %d of %d messages: %w", handled.Load(), count, ctx.Err()), stop())
	}
}
