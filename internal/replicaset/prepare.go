package replicaset

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/store"
)

// Prepare returns once a data directory can be opened: at once, unless it is empty and has peers or
// a master, or was marked by [Rejoin]. Only in those cases does it call listen, for the peers' port.
func Prepare(ctx context.Context, cfg Config, dir store.Config, listen func() (net.Listener, error)) (err error) {
	if !store.AwaitsCopy(dir) {
		if len(cfg.Peers) < 2 && cfg.Slave == 0 || !store.IsNew(dir) {
			return nil
		}
		if err := store.RequestCopy(dir, store.Need{Cause: store.Empty, Node: store.NewID()}); err != nil {
			return err
		}
	}
	in, err := store.OpenIncoming(dir)
	if errors.Is(err, disk.ErrDamaged) {
		// Nothing is known of the id that it had, so it takes a new one.
		if err = Rejoin(dir, store.Need{Cause: store.Damaged}); err == nil {
			in, err = store.OpenIncoming(dir)
		}
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	if !in.Complete {
		w := &waiter{cfg: cfg, in: in, need: in.Need, mesh: peering.New(cfg.Mesh)}
		if err := w.wait(ctx, listen); errors.Is(err, store.ErrNoGain) || errors.Is(err, errAlone) {
			return in.Discard()
		} else if err != nil {
			return err
		}
	}
	return in.Install()
}

// Rejoin marks a closed data directory, so that [Prepare] replaces it by a copy.
func Rejoin(dir store.Config, need store.Need) error {
	if need.Cause != store.Behind {
		need.Node = store.NewID()
	}
	return store.RequestCopy(dir, need)
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
