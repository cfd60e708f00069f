package store

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// rewriter copies a segment, with new frames in the place of its wrecks.
type rewriter struct {
	*verifier
	ctx    context.Context
	window *commitlog.Window
	at     message.Position
	out    io.Writer
	// An imported segment has its headers apart. They are of the frames after first.
	headers []byte
	first   commitlog.Index
}

func (r *rewriter) rewrite(out io.Writer, wrecks []wreck) error {
	r.out = out
	for i := range wrecks {
		w := &wrecks[i]
		if err := r.copyTo(w.From.Position); err != nil {
			return err
		}
		if err := r.refill(w); err != nil || w.Open {
			return err
		}
	}
	return r.copyTo(r.window.End())
}

func (r *rewriter) write(data []byte) error {
	_, err := r.out.Write(data)
	r.at += message.Position(len(data))
	return cmp.Or(err, r.window.Err(), r.ctx.Err())
}

func (r *rewriter) copyTo(end message.Position) (err error) {
	for r.at < end && err == nil {
		err = r.write(r.window.At(r.at, int(min(end-r.at, pieceBytes))))
	}
	return err
}

func (r *rewriter) refill(w *wreck) error {
	refill := batch.Refill{Source: r.window, Break: &w.Break, Whole: w.whole, SinceMillis: w.sinceMillis, UntilMillis: cmp.Or(w.untilMillis, time.Now().UnixMilli())}
	if err := refill.Fit(); err != nil {
		return fmt.Errorf("at position %d, %w, so only a backup can help", w.From.Position, err)
	}
	if len(refill.Whole) < len(w.whole) {
		r.giveUp(r.window, control.Span{From: w.whole[len(refill.Whole)].From, To: w.To.Position})
	}
	offset := int(w.From.Index-r.first) * commitlog.HeaderSize
	return refill.Write(func(header, data []byte) error {
		if !r.window.Imported() {
			return cmp.Or(r.write(header), r.write(data))
		}
		r.headers = append(r.headers, make([]byte, max(offset+len(header)-len(r.headers), 0))...)
		offset += copy(r.headers[offset:], header)
		return r.write(data)
	})
}

// giveUp counts whole records as lost, which had to make room for a filler.
func (v *verifier) giveUp(src batch.Source, span control.Span) {
	v.census.holes = v.census.holes.Union(span)
	batch.Remains(src, span, func(position message.Position, r message.Record) { v.Lost = append(v.Lost, lostMessage(position, &r)) })
	v.Unapplied = v.Unapplied || span.To > v.img.progress.Applied.Position
}
