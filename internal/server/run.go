package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/store"
)

// placeWait is how long a replica puts off saying that it is ready for a peer that neither answers nor refuses.
const placeWait = 500 * time.Millisecond

// errRejoin says that a replica has stopped in order to fetch a copy of its group's data.
var errRejoin = errors.New("the next start replaces this replica's data by a copy of a peer's")

// Run serves until ctx ends or the server fails. A replica that is promoted, or whose data have to be
// replaced, starts again by itself, so ready may be called more than once. It is not called for one
// that finds at its start that its group has gone on without it.
func Run(ctx context.Context, cfg Config, ready func(*Server)) error {
	for {
		s, err := launch(ctx, cfg)
		if err == nil {
			if s.keepsItsPlace(ctx) {
				ready(s)
			}
			select {
			case <-ctx.Done():
				cfg.Log.Info("stopping; a second signal stops at once")
				s.leave(&cfg)
			case <-s.Done():
			}
			err = s.Close()
		}
		switch {
		case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, errRejoin) || errors.Is(err, replica.ErrForced)):
			return nil
		case errors.Is(err, replica.ErrForced):
			continue
		case !errors.Is(err, errRejoin):
			return err
		}
		cfg.Log.Warn("this replica has stopped, and will replace its data by a copy of a peer's", "cause", errors.Unwrap(err))
	}
}

// keepsItsPlace is false if a replica's peers tell it at once to stop. The server is serving meanwhile.
func (s *Server) keepsItsPlace(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, placeWait)
	defer cancel()
	return s.broker == nil || s.broker.Replicas.CheckPlace(ctx)
}

// rejoinError is errRejoin with its cause.
type rejoinError struct{ cause error }

func (e rejoinError) Error() string        { return fmt.Sprintf("%v; %v", e.cause, errRejoin) }
func (e rejoinError) Unwrap() error        { return e.cause }
func (e rejoinError) Is(target error) bool { return target == errRejoin }

func (cfg *Config) fs() disk.FS {
	if cfg.FS == nil {
		return disk.OS()
	}
	return cfg.FS
}

func (cfg *Config) dir() store.Config { return core.StoreConfig(&cfg.Settings, cfg.fs(), cfg.Log) }

func (cfg *Config) rejoin(need store.Need, cause error) error {
	if err := replicaset.Rejoin(cfg.dir(), need); err != nil {
		return errors.Join(cause, err)
	}
	return rejoinError{cause}
}
