//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// nearerBounds shrink two tables that the visitors would take hours to fill. Until they are full,
// their growth cannot be told from a leak.
var nearerBounds = []edit{
	{file: "internal/state/topics.go", old: "graveMillis = 60 * 60 * 1000", new: "graveMillis = 60 * 1000"},
	{file: "internal/core/filter/filter.go", old: "cacheBytes = 4 << 20", new: "cacheBytes = 64 << 10"},
}

const sampleInterval = 5 * time.Second

// soak runs the released program under load and visitors, with no faults, and demands that all it
// needs levels off. Retention is by size, which holds the log level however fast the machine lets the
// clients be. It runs in the module's root.
func soak(ctx context.Context, o options) error {
	if least := leastSamples * sampleInterval; o.soak < least {
		return fmt.Errorf("-soak %v is too short to judge; it takes at least %v, and about ten minutes to level off", o.soak, least)
	}
	return conduct(ctx, o, func(t *trial) (err error) {
		n := t.nodes[0]
		edited := make(map[string]string)
		for _, e := range nearerBounds {
			if edited[e.file], err = e.copyTo(t.dir); err != nil {
				return err
			}
		}
		if t.program, err = build(ctx, t.dir, "./cmd/contrail", edited); err != nil {
			return err
		}
		t.released = true
		if err := t.begin(time.Now().Add(o.soak)); err != nil {
			return err
		}
		log.Printf("soaking for %v; each sample goes to %s", o.soak, t.samplesPath())
		visitors := &visitors{load: t.load, node: n}
		visiting, stop := context.WithCancel(t.ctx)
		var running sync.WaitGroup
		running.Go(func() { visitors.run(visiting) })
		samples, err := t.watch(n, int(o.soak/sampleInterval))
		stop()
		running.Wait()
		samples.print(os.Stdout)
		if err == nil {
			_, err = t.settle()
		}
		if err := errors.Join(err, samples.checkLevel(), visitors.check()); err != nil {
			return err
		}
		fmt.Printf("%s\n%d visits, of which %d failed. %d trims. The node used %.2f of a core.\nNothing was lost, and all has levelled off.\n",
			t.ledger.summary(), visitors.visits, visitors.failures, n.said("deleting expired messages"), n.process.used.Seconds()/o.soak.Seconds())
		return nil
	})
}

func (t *trial) samplesPath() string { return filepath.Join(t.dir, "samples.log") }

// watch counts samples and not time, so a machine that stands still does not shorten the soak. It also
// keeps a heap profile from the end of each third, to show what has grown.
func (t *trial) watch(n *node, count int) (samples series, err error) {
	file, err := os.Create(t.samplesPath())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for thirds := 0; thirds < 3; {
		select {
		case <-ticker.C:
		case <-t.ctx.Done():
			return samples, context.Cause(t.ctx)
		}
		var s sample
		if err := t.await(recoveryLimit, func() (err error) { s, err = n.sample(t.ctx); return err }); err != nil {
			return samples, err
		}
		samples = append(samples, s)
		fmt.Fprintln(file, time.Now().Format(time.TimeOnly), s)
		if len(samples)%int(time.Minute/sampleInterval) == 0 {
			log.Print(s)
		}
		if len(samples) >= count*(thirds+1)/3 {
			thirds++
			if err := t.await(recoveryLimit, func() error {
				profile, err := n.get(t.ctx, profilePort, "/debug/pprof/heap")
				return cmp.Or(err, os.WriteFile(filepath.Join(t.dir, fmt.Sprintf("heap-%d.pprof", thirds)), profile, 0o600))
			}); err != nil {
				return samples, err
			}
		}
	}
	return samples, nil
}
