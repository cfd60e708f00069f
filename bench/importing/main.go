//go:build linux

// Command importing measures `contrail store import` beside a plain copy of the same files, and
// prints a Markdown table. Run it in the benchmark's directory:
//
//	go run ./importing                  4 GiB of messages with bodies of 1 KiB
//	go run ./importing -body 128 -gib 1
//	go run ./importing -delayed 100     every message waits, and is then released
//
// Both end with their data on disk. They take turns, and the figure that counts is the median of
// the ratios within each round.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contrailmq/contrail/bench/internal/program"
	"github.com/contrailmq/contrail/bench/internal/stats"
	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/message"
)

const queues = 8

type options struct {
	gib, body, delayed, rounds int
	cached                     bool
	dir, contrail              string
}

func main() {
	log.SetFlags(log.Ltime)
	var o options
	flag.IntVar(&o.gib, "gib", 4, "size of the commit log, in files of 1 GiB")
	flag.IntVar(&o.body, "body", 1024, "`bytes` in a message's body")
	flag.IntVar(&o.delayed, "delayed", 0, "`percent` of the messages that were delayed")
	flag.IntVar(&o.rounds, "rounds", 3, "turns of each")
	flag.BoolVar(&o.cached, "cached", false, "leave Apache's store in the page cache")
	flag.StringVar(&o.dir, "dir", "", "where the data goes until the run ends (default: the temporary directory)")
	flag.StringVar(&o.contrail, "contrail", "", "measure this `binary` instead of building one")
	flag.Parse()
	if min(o.gib, o.body, o.rounds) < 1 || o.body > 4<<20 || o.delayed < 0 || o.delayed > 100 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "importing: -gib, -body and -rounds must be above zero, -body at most 4 MiB, and -delayed from 0 to 100")
		os.Exit(2)
	}
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "importing:", err)
		os.Exit(1)
	}
}

func (o *options) run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp(o.dir, "contrail-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	source, target := filepath.Join(dir, "store"), filepath.Join(dir, "target")
	if o.contrail == "" {
		if o.contrail, err = program.Build(ctx, dir); err != nil {
			return err
		}
	}
	if err := o.write(ctx, source); err != nil {
		return err
	}
	var copies, imports, ratios []float64
	var peak int64
	for round := range o.rounds {
		copied, _, copyErr := o.measure(ctx, source, target, "sh", "-c", `cp -r --reflink=never "$0" "$1" && sync -f "$1"`, source, target)
		imported, memory, importErr := o.measure(ctx, source, target, o.contrail, "store", "import", source, "--data", target)
		if err := cmp.Or(copyErr, importErr); err != nil {
			return err
		}
		log.Printf("round %d: copy %.0f MiB/s, import %.0f MiB/s in %d MiB", round+1, copied, imported, memory>>20)
		copies, imports, ratios, peak = append(copies, copied), append(imports, imported), append(ratios, imported/copied), max(peak, memory)
	}
	_, err = fmt.Printf("| Store | Copy | Import | Import ÷ copy | Peak memory |\n|---|---:|---:|---:|---:|\n"+
		"| %d GiB, bodies of %d B, %d%% delayed | %.0f MiB/s | %.0f MiB/s | %.2f (%.2f–%.2f) | %d MiB |\n",
		o.gib, o.body, o.delayed, stats.Median(copies), stats.Median(imports), stats.Median(ratios), slices.Min(ratios), slices.Max(ratios), peak>>20)
	return err
}

// write makes a store whose messages each have a business key, a unique key and a tag.
func (o *options) write(ctx context.Context, dir string) error {
	log.Printf("writing a store of %d GiB", o.gib)
	w, ids := apachetest.New(dir, 1<<30, time.Now().Add(-1000*time.Hour).UnixMilli()), message.NewUniqueKeys()
	m := message.Message{Topic: "orders", Body: make([]byte, o.body), BornHost: apachetest.Host}
	_, _ = rand.Read(m.Body) // It never fails.
	for i, end := 0, message.Position(o.gib<<30-2*o.body-2000); w.End < end && ctx.Err() == nil; i++ {
		p := message.AppendProperty(m.Properties[:0], message.PropertyKeys, "order-"+strconv.Itoa(i))
		p = message.AppendProperty(p, message.PropertyUniqueKey, ids.AppendNext(nil, time.UnixMilli(w.Millis)))
		p = message.AppendProperty(message.AppendProperty(p, message.PropertyTags, "paid"), message.PropertyCluster, "DefaultCluster")
		if m.QueueID, m.BornMillis, m.Properties = int32(i%queues), w.Millis, p; i%100 < o.delayed {
			w.Release(w.Delay(m, 1, 1000))
		} else {
			w.Add(&m, 0)
		}
	}
	return cmp.Or(w.Stop(false), ctx.Err())
}

// measure returns the MiB of commit log that a command took in a second, and its peak memory.
func (o *options) measure(ctx context.Context, source, target string, command ...string) (rate float64, peak int64, err error) {
	if err := os.RemoveAll(target); err != nil {
		return 0, 0, err
	}
	if unix.Sync(); !o.cached {
		if err := filepath.WalkDir(source, evict); err != nil {
			return 0, 0, err
		}
	}
	cmd, began := exec.CommandContext(ctx, command[0], command[1:]...), time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		return 0, 0, fmt.Errorf("%s: %w\n%s", command[0], err, output)
	}
	return float64(o.gib<<10) / time.Since(began).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10, nil
}

// evict drops a file from the page cache.
func evict(path string, _ fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
}
