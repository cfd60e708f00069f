package importer

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/message"
)

// Apache moves a POP group's offset when a message is taken, which gRPC consumers do too. It notes
// the taking and the acknowledgement in its revive topic, and copies what has no acknowledgement
// to a retry topic for that group and topic. Contrail has neither, so whatever is still open there
// is copied to the group's own retry topic, which every kind of consumer reads.

// The last byte of a popKey. An acknowledgement sorts before the taking that it ends.
const (
	acknowledged = iota
	taken
)

// popTailSize is what follows the names in a popKey.
const popTailSize = 4 + 8 + 8 + 1

// popKey is: 'p' | group | 0 | topic | queue id u32 | offset u64 | time taken u64 | acknowledged or taken.
func popKey(dst []byte, p *apachestore.Pop, offset message.QueueOffset) []byte {
	be := binary.BigEndian
	dst = append(append(append(append(dst, popPrefix), p.Group...), 0), p.Queue.Topic...)
	dst = be.AppendUint64(be.AppendUint64(be.AppendUint32(dst, uint32(p.Queue.ID)), uint64(offset)), uint64(p.TakenMillis))
	if p.Acknowledged {
		return append(dst, acknowledged)
	}
	return append(dst, taken)
}

// noteRevived notes a record of the revive topic, unless Apache has acted on it. Its offset
// there is that of the last one done.
func (c *converter) noteRevived(t *topic, r *apachestore.Record) error {
	done, begun := c.source.Offsets[apachestore.Subscription{Topic: t.Name, Group: apachestore.ReviveGroup}][r.QueueID()]
	if begun && r.QueueOffset() <= done {
		return nil
	}
	return c.notePop(r)
}

func (c *converter) notePop(r *apachestore.Record) error {
	p, ok := apachestore.ParsePop(r.Properties().Get(message.PropertyTags), r.Body())
	if !ok {
		return nil // Apache passes over it too.
	}
	for _, offset := range p.Offsets {
		c.ledger.key = popKey(c.ledger.key[:0], &p, offset)
		if err := c.ledger.db.Set(c.ledger.key, nil, pebble.NoSync); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) notePopRetry(t *topic, r *apachestore.Record) error {
	if r.QueueOffset() < c.source.Offsets[apachestore.Subscription{Topic: t.Name, Group: t.retries.Group}][r.QueueID()] {
		return nil
	}
	size := binary.BigEndian.AppendUint32(nil, uint32(len(r.Stored)))
	return c.ledger.db.Set(c.ledger.numberKey(popRetryPrefix, int64(r.Position())), size, pebble.NoSync)
}

// redeliverPopped copies what POP consumers were not done with.
func (im *importer) redeliverPopped(ctx context.Context) error {
	be := binary.BigEndian
	var ended, copied []byte // the last taking that was acknowledged, and the last message that was copied
	err := im.ledger.each(popPrefix, func(key, _ []byte) error {
		taking, tail := key[:len(key)-1], key[len(key)-popTailSize:]
		if key[len(key)-1] == acknowledged {
			ended = append(ended[:0], taking...)
		}
		which := taking[:len(taking)-8]
		if bytes.Equal(taking, ended) || bytes.Equal(which, copied) {
			return ctx.Err()
		}
		copied = append(copied[:0], which...)
		group, topic, _ := strings.Cut(string(key[1:len(key)-popTailSize]), "\x00")
		return im.redeliverTaken(group, apachestore.QueueName{Topic: topic, ID: int32(be.Uint32(tail))}, message.QueueOffset(be.Uint64(tail[4:])))
	})
	if err != nil {
		return err
	}
	return im.ledger.each(popRetryPrefix, func(key, size []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return im.redeliver("", apachestore.Entry{Position: message.Position(be.Uint64(key[1:])), Size: int32(be.Uint32(size))})
	})
}

func (im *importer) redeliverTaken(group string, name apachestore.QueueName, offset message.QueueOffset) error {
	q := im.source.Queues[name]
	// After a kill the group's offset may not have passed the message, which then comes anyway.
	next, known := im.source.Offsets[apachestore.Subscription{Topic: name.Topic, Group: group}][name.ID]
	if q == nil || known && next <= offset {
		return nil
	}
	defer q.Close()
	entry, err := q.Entry(offset)
	if err != nil {
		return err
	}
	return im.redeliver(group, entry)
}

// redeliver copies a message for a group. One in a retry topic of POP's knows its group.
func (im *importer) redeliver(group string, e apachestore.Entry) error {
	if e.Position >= im.report.End {
		return nil
	}
	r, ok, err := im.source.RecordAt(e)
	if !ok {
		return err
	}
	t := im.catalog.topic(r.Name)
	first := t.Name
	if t.role == popRetries {
		group, first = t.retries.Group, t.retries.Topic
	}
	if _, exists := im.source.Groups[group]; !exists || message.IsSystemGroup(group) || im.catalog.topic([]byte(first)).role != carried {
		return nil
	}
	m := r.Copy(message.RetryPrefix + group)
	if m.QueueID = 0; m.Topic != first {
		m.Properties = message.AppendProperty(m.Properties.AppendWithout(nil, message.PropertyRetryTopic), message.PropertyRetryTopic, first)
	}
	if t.role != popRetries {
		m.ReconsumeCount++
	}
	if len(m.Properties) > message.MaxPropertiesLength {
		return fmt.Errorf("the properties of the message at position %d leave no room for those of a retry; let the group %q consume it on Apache first", e.Position, group)
	}
	im.report.Pending.Popped++
	return im.target.addMessage(&m, r.StoreHost())
}
