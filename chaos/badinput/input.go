//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"regexp"
	"sync"
	"time"
)

// quickly is how long the refusal of an input may take, unless it says otherwise. A crowd waits
// 3 s for room, and the rest is for sending it on a busy machine.
const quickly = 10 * time.Second

// input is one kind of bad input.
type input struct {
	name string
	// want matches what the server must say of each.
	want string
	// crowd is how many are given at once, if more than one. The server may have room for spared of them.
	crowd, spared int
	within        time.Duration
	// slow runs beside the others, and long is left out of the short form.
	slow, long bool
	// once is not given again, since the log speaks of it only once a minute.
	once bool
	give giver
}

// giver returns what the server said, to the client or in its log. It ends with ctx.
type giver func(ctx context.Context) (string, error)

// check gives the input, again if need be, until the ordinary clients have all been served meanwhile.
func (in *input) check(ctx context.Context, t *target, u *users) error {
	peak, began := t.watchMemory(), time.Now()
	served := make(chan error, 1)
	go func() { served <- u.probe(ctx) }()
	said, took, err := in.volley(ctx)
	for again := 0; err == nil && len(served) == 0 && !in.slow && !in.once && again < 100; again++ {
		_, _, err = in.volley(ctx)
	}
	if err = cmp.Or(err, <-served); err != nil {
		log.Printf("FAIL %s: %v", in.name, err)
		return fmt.Errorf("%s: %w", in.name, err)
	}
	log.Printf("ok   %-52s x%-4d %5.1f s, %3d MiB (%3d mapped), slowest send %4d ms: %.70s",
		in.name, max(in.crowd, 1), took.Seconds(), peak()>>20, t.status("VmData")>>20, u.slowestSince(began).Milliseconds(), said)
	return nil
}

// volley returns once all but the spared have been refused.
func (in *input) volley(ctx context.Context) (example string, took time.Duration, err error) {
	want, crowd, began := regexp.MustCompile(in.want), max(in.crowd, 1), time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(in.within, quickly))
	var giving sync.WaitGroup
	defer giving.Wait()
	defer cancel()
	answers := make(chan string, crowd)
	for range crowd {
		giving.Go(func() {
			said, err := in.give(ctx)
			if err != nil {
				said = fmt.Sprint("no answer: ", cmp.Or(ctx.Err(), err))
			}
			answers <- said
		})
	}
	for refused, others := 0, 0; refused < crowd-in.spared; {
		if said := <-answers; want.MatchString(said) {
			refused, example = refused+1, want.FindString(said)
		} else if others++; others > in.spared {
			return "", 0, fmt.Errorf("after %.1f s and %d refusals, want %q and got: %.300s", time.Since(began).Seconds(), refused, in.want, said)
		}
	}
	return example, time.Since(began), nil
}
