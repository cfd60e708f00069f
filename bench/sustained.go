//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

const sustainedName = "sustained"

// sustainedShape has bodies so large that a server waits for the disk and not for a core.
var sustainedShape = loadgen.Shape{Connections: 4, InFlight: 16, BodySize: 16 << 10}

// sustained sends for minutes, or until the disk allowance is spent. The clock runs until the
// data is on the disk, so the page cache gives no credit.
func sustained(ctx context.Context, b *benchmark, p *peer) (result outcome, err error) {
	s, err := b.start(ctx, p, asyncFlush)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, s.discard()) }()
	syscall.Sync()
	began := time.Now()
	for time.Since(began) < b.sustain && b.checkRoom(maxTurnBytes) == nil {
		sent, err := b.send(ctx, s, s.topic, sustainedShape, loadgen.Limit{Count: loadgen.MaxCount, Time: max(1, b.sustain-time.Since(began))})
		if err != nil {
			return result, err
		}
		result.Done += sent.Done
		result.Refused.Add(sent.Refused...)
	}
	err = s.settle(ctx)
	syscall.Sync()
	result.Elapsed = time.Since(began)
	result.figure = result.Rate()
	log.Printf("%v took %s in %v", p, bytesResident.format(float64(b.stored)), result.Elapsed.Round(time.Second))
	return result, err
}

// diskPace returns the bytes a second at which one writer can put a large file in dir.
func diskPace(dir string) (_ float64, err error) {
	const size = 4 << 30
	f, err := os.CreateTemp(dir, "pace-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close(), os.Remove(f.Name())) }()
	block := make([]byte, 1<<20)
	_, _ = rand.Read(block) // It never fails.
	began := time.Now()
	for range size / len(block) {
		if _, err := f.Write(block); err != nil {
			return 0, err
		}
	}
	err = f.Sync()
	return size / time.Since(began).Seconds(), err
}

// describeSustained gives the method of the sustained row, with what the disk allows.
func describeSustained(o *options, dir string) (string, error) {
	pace, err := diskPace(dir)
	return fmt.Sprintf("Sustained is one turn of %v or %d GB, from a cold start until all is on the disk. A plain write of one file ran at %s/s, which would be %s.\n",
		o.sustain, o.diskGB, bytesResident.format(pace), perSecond.format(pace/float64(sustainedShape.BodySize))), err
}
