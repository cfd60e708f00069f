package store

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// Remedy is what mends a fault.
type Remedy uint8

// The remedies.
const (
	// Rebuild is for a view, and for a state store whose log is complete. Nothing is lost.
	Rebuild Remedy = iota
	// SetAside is a salvage of the log.
	SetAside
	// AskPeers is for a replica's log and state.
	AskPeers
	// UseBackup is all that is left for a lone node's state once its log has been trimmed.
	UseBackup
)

// Fault is one piece of damage.
type Fault struct {
	// Part is the name of the directory that has it.
	Part   string
	Err    error
	Remedy Remedy
	// Span is the frames that cannot be read, if it is in the log.
	control.Span
}

// Findings is the outcome of a verification.
type Findings struct {
	Faults []Fault
	// Lost are the unexpired messages whose records are damaged, by position.
	Lost []control.LostMessage
	// Host is the one in their offset ids, if any message is left to tell.
	Host netip.AddrPort
	// Unapplied says that some damage is newer than the checkpoint, so changes of the state may be lost with it.
	Unapplied bool
	// SpoiltCopy is [commitlog.Log.SpoiltCopy], which needs no remedy.
	SpoiltCopy error

	// What was read.
	LogBytes, Messages int64
	Views              []string
}

// Verify checks every checksum of a data directory, and each view against the log. It changes
// nothing, and a broker may be running there.
func Verify(ctx context.Context, cfg Config, meter Meter) (Findings, error) {
	v := &verifier{cfg: &cfg}
	defer v.close()
	err := v.run(ctx, meter)
	return v.Findings, err
}

type verifier struct {
	Findings
	cfg     *Config
	img     *image
	audits  []audited
	census  census
	wrecks  []wreck
	breaks  control.Spans
	at      commitlog.Mark
	millis  int64
	members int
}

type audited struct {
	*tally
	view *frozenView
}

// wreck is a break, and what is left in it.
type wreck struct {
	commitlog.Break
	whole []control.Span
	// The times of the whole batches before and after it, or 0.
	sinceMillis, untilMillis int64
}

func (v *verifier) close() {
	for _, a := range v.audits {
		a.view.close()
	}
	if v.img != nil {
		v.img.close()
	}
	v.audits, v.img = nil, nil
}

func (v *verifier) run(ctx context.Context, meter Meter) (err error) {
	if err := v.open(); err != nil {
		return err
	}
	img := v.img
	v.SpoiltCopy = img.log.SpoiltCopy()
	v.at, v.members, v.census = img.log.First(), len(img.progress.Roster.Replicas), newCensus(img)
	if v.at, err = img.walk(ctx, v.at, meter, v.takeFrame, v.takeBreak); err != nil {
		return err
	}
	v.LogBytes = int64(v.at.Position - img.log.First().Position)
	if err := errors.Join(v.checkState(ctx), v.checkViews(ctx), ctx.Err()); err != nil {
		return err
	}
	v.Lost = v.census.conclude()
	for i := range v.Faults {
		if f := &v.Faults[i]; v.members > 1 && (f.Part == logDir || f.Part == stateDir) {
			f.Remedy = AskPeers
		}
	}
	return nil
}

// open freezes the views first, so that the state knows every topic and trim that they do.
func (v *verifier) open() (err error) {
	for i := range viewKinds {
		kind := &viewKinds[i]
		if !exists(v.cfg.FS, v.cfg.path(kind.dir)) || IsNew(*v.cfg) {
			continue
		}
		view, err := kind.openFrozen(v.cfg)
		if err == nil {
			v.audits = append(v.audits, audited{newTally(kind, 0, 0), view})
		} else if err = v.blame(kind.dir, Rebuild, err); err != nil {
			return err
		}
		v.Views = append(v.Views, kind.dir)
	}
	if v.img, err = openImage(v.cfg); err != nil || v.img.state == nil {
		return err
	}
	for _, a := range v.audits {
		a.From, a.To = max(v.img.progress.Start, a.view.reach), min(v.img.progress.Applied.Position, a.view.Through().Position)
	}
	return nil
}

// blame notes err if it is damage, and otherwise returns it.
func (v *verifier) blame(part string, remedy Remedy, err error) error {
	if !disk.IsUnreadable(err) {
		return err
	}
	v.Faults = append(v.Faults, Fault{Part: part, Err: err, Remedy: remedy})
	return nil
}

func (v *verifier) takeFrame(frame *commitlog.Frame) error {
	from := v.at
	v.at = frame.End
	if position, ok := batch.FirstSpoilt(frame); ok {
		return v.takeBreak(&commitlog.Break{From: from, To: frame.End, Err: v.img.log.Damage(position, "a record does not match its checksum")})
	}
	var m stored
	return eachItem(frame, func(item *batch.Item, millis int64) error {
		for i := len(v.wrecks) - 1; i >= 0 && v.wrecks[i].untilMillis == 0; i-- {
			v.wrecks[i].untilMillis = millis
		}
		if v.millis = millis; item.IsControl() {
			record, err := item.Control()
			if roster, ok := record.(*control.Roster); ok && item.Position > v.img.progress.Applied.Position {
				v.members = len(roster.Replicas)
			}
			return err
		}
		v.takeMessage(&item.Message)
		if v.img.state != nil && m.describe(v.img.state, item.Message) {
			for _, a := range v.audits {
				a.expect(&m)
			}
		}
		return nil
	})
}

func (v *verifier) takeMessage(r *message.Record) {
	if v.census.pass(r); len(v.wrecks) == 0 || !v.Host.IsValid() {
		v.Host = r.StoreHost()
	}
	v.Messages++
}

func (v *verifier) takeBreak(b *commitlog.Break) error {
	w := v.img.log.NewWindow(b.From.Position)
	defer w.Close()
	whole := batch.Sift(w, b)
	v.wrecks, v.breaks, v.at = append(v.wrecks, wreck{*b, whole, v.millis, 0}), v.breaks.With(spanOf(b)), b.To
	// Frames that follow each other in one file are one fault.
	if _, start := v.img.log.SegmentOf(b.From.Position); len(v.wrecks) > 1 && v.Faults[len(v.Faults)-1].To == b.From.Position && start != b.From.Position {
		v.Faults[len(v.Faults)-1].To = b.To.Position
	} else {
		v.Faults = append(v.Faults, Fault{logDir, b.Err, SetAside, spanOf(b)})
	}
	for _, hole := range batch.Holes(b, whole) {
		if w.Imported() || hole.From != b.From.Position || hole.To-hole.From > batch.Preamble {
			v.census.addHole(w, hole)
			v.Unapplied = v.Unapplied || hole.To > v.img.progress.Applied.Position
		}
	}
	for _, r := range whole {
		if item, ok := batch.ItemAt(w, r.From, r.To); ok && !item.IsControl() {
			v.takeMessage(&item.Message)
			v.census.noteHeld(&item.Message)
		}
	}
	return w.Err()
}

func (v *verifier) checkState(ctx context.Context) error {
	err := v.img.stateErr
	if err == nil {
		err = v.img.state.DB().Scan(nil, nil, func(_, _ []byte) bool { return ctx.Err() == nil })
	}
	if err == nil {
		err = v.census.askParked()
	}
	if v.img.canRebuildState() {
		return v.blame(stateDir, Rebuild, err)
	}
	return v.blame(stateDir, UseBackup, err)
}

func (v *verifier) checkViews(ctx context.Context) error {
	var gaps control.Spans
	if v.img.state != nil {
		gaps = v.img.state.Gaps()
	}
	for _, a := range v.audits {
		err := a.read(a.view, gaps, v.breaks, func() bool { return ctx.Err() == nil })
		if err == nil && a.view.Through().Position > v.at.Position {
			err = fmt.Errorf("%s is %w: it was built from another part of the log", v.cfg.path(a.dir), disk.ErrDamaged)
		}
		if err == nil {
			err = a.verdict(v.cfg, a.view, a.From)
		}
		if err == nil && a.dir == queuesDir {
			err = v.census.askQueues(a.view)
		}
		if err = v.blame(a.dir, Rebuild, err); err != nil {
			return err
		}
	}
	return nil
}

// LostLine is a lost message for people and scripts. What is not known is absent. Its JSON names are a public contract.
type LostLine struct {
	Topic   string `json:"topic,omitempty"`
	QueueID *int32 `json:"queueId,omitempty"`
	// QueueOffset is [message.NotQueued] for a timer, a retry or a half message.
	QueueOffset *message.QueueOffset `json:"queueOffset,omitempty"`
	Position    *message.Position    `json:"position,omitempty"`
	OffsetID    string               `json:"offsetId,omitempty"`
	UniqueKey   string               `json:"uniqueKey,omitempty"`
	Keys        []string             `json:"keys,omitempty"`
}

// DescribeLost takes the host of the message's offset id, which may be unknown.
func DescribeLost(m control.LostMessage, host netip.AddrPort) LostLine {
	line := LostLine{Topic: m.Topic, UniqueKey: m.UniqueKey, Keys: m.Keys}
	if m.Topic != "" {
		line.QueueID = &m.QueueID
	}
	if m.Topic != "" || m.QueueOffset == message.NotQueued {
		line.QueueOffset = &m.QueueOffset
	}
	if m.Position != control.Unplaced {
		if line.Position = &m.Position; host.IsValid() {
			line.OffsetID = message.OffsetID{Host: host, Position: m.Position}.String()
		}
	}
	return line
}
