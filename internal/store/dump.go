package store

import (
	"context"
	"errors"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/state"
)

// Dumped is a record of the log. It is valid during the call that it is given to.
type Dumped struct {
	Position message.Position
	// Millis is the time of its batch, or of the batch before if its own is damaged.
	Millis int64
	// Control has no secret in it. It is nil for a message.
	Control control.Record
	Message message.Record
}

// Dump visits the records that begin at a position or later, oldest first, until visit fails. Of
// damaged frames it tells broken, and then visits the records that are whole. It changes nothing,
// and a broker may be running there.
func Dump(ctx context.Context, cfg Config, from message.Position, visit func(*Dumped) error, broken func(error)) error {
	img, err := openImage(&cfg)
	if err != nil {
		return err
	}
	defer img.close()
	var d Dumped
	take := func(item *batch.Item, millis int64) (err error) {
		if d = (Dumped{Position: item.Position, Millis: millis, Message: item.Message}); item.Position < from {
			return nil
		}
		if item.IsControl() {
			if d.Control, err = item.Control(); err != nil {
				return err
			}
			mask(d.Control)
		}
		return visit(&d)
	}
	_, err = img.walk(ctx, img.log.MarkBefore(from), nil, func(frame *commitlog.Frame) error { return eachItem(frame, take) }, func(b *commitlog.Break) error {
		if b.To.Position <= from {
			return nil
		}
		broken(b.Err)
		w := img.log.NewWindow(b.From.Position)
		defer w.Close()
		for _, r := range batch.Sift(w, b) {
			if item, ok := batch.ItemAt(w, r.From, r.To); ok {
				if err := take(&item, d.Millis); err != nil {
					return err
				}
			}
		}
		return w.Err()
	})
	return err
}

func mask(record control.Record) {
	if accounts, ok := record.(*control.Accounts); ok {
		for i := range accounts.Put {
			accounts.Put[i].Secret = control.MaskedSecret
		}
	}
}

// DumpState is [Dump] for the rows of the state store at its last checkpoint, by key.
func DumpState(ctx context.Context, cfg Config, visit func(key, value []byte) error) error {
	img, err := openImage(&cfg)
	if err != nil {
		return err
	}
	defer img.close()
	if img.stateErr != nil {
		return img.stateErr
	}
	scanErr := img.state.DB().Scan(nil, nil, func(key, value []byte) bool {
		if err = ctx.Err(); err == nil {
			err = visit(key, state.Masked(key, value))
		}
		return err == nil
	})
	return errors.Join(err, scanErr)
}
