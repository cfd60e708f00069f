package lookup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/message"
)

// pageBytes of bodies end a page early.
const pageBytes = 8 << 20

// Page is part of a search's result, for a caller who comes back for more. Its cursor is the place of
// its last message, so the next page costs no more, and what is stored meanwhile does not shift it.
type Page[T any] struct {
	Report
	Items []T
	// Next is empty on the last page.
	Next string

	size, bytes int
	// last is the place of the last item, on this page or the one before; nil before the first.
	last *place
}

// FindPage returns up to q.Limit of the messages of [Service.FindMessages], after a cursor.
func (s *Service) FindPage(ctx context.Context, q Query, cursor string) (p Page[*Message], err error) {
	err = p.fill(q, cursor, func(q Query) (Report, error) {
		return s.FindMessages(ctx, q, func(run []Found) error {
			for i := range run {
				if !p.has(run[i].match) {
					m := DescribeFound(&run[i])
					if err := p.add(m, m, run[i].match); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
	return p, err
}

// MissedPage is [Service.FindPage] for [Service.Missed].
func (s *Service) MissedPage(ctx context.Context, q Query, group, outcome, cursor string) (p Page[*Miss], err error) {
	err = p.fill(q, cursor, func(q Query) (Report, error) {
		return s.Missed(ctx, q, group, outcome, func(run []*Miss) error {
			for _, m := range run {
				if at := (place{int64(m.StoreTime), m.Broker, m.target.position}); !p.has(at) {
					if err := p.add(m, m.Message, at); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
	return p, err
}

// fill searches from the cursor's millisecond on, and again with a higher limit while the messages
// that share it with the cursor use the limit up.
func (p *Page[T]) fill(q Query, cursor string, search func(Query) (Report, error)) (err error) {
	if p.size = q.Limit; cursor != "" {
		if p.last, err = parsePlace(cursor); err != nil {
			return err
		}
	}
	for q.Limit = 2 * (p.size + 1); ; q.Limit *= 4 {
		if p.last != nil && (q.Until.IsZero() || q.Until.UnixMilli() > p.last.millis) {
			q.Until = time.UnixMilli(p.last.millis)
		}
		if p.last != nil && q.Since.UnixMilli() > p.last.millis {
			return nil // A window that is given as an age has moved past the cursor.
		}
		if p.Report, err = search(q); err != nil || p.Next != "" || p.Found < q.Limit {
			p.Found = len(p.Items)
			return err
		}
	}
}

func (p *Page[T]) has(at place) bool { return p.last != nil && at.compare(*p.last) >= 0 }

// add ends the search at the first item for which there is no room, which proves a next page.
func (p *Page[T]) add(item T, m *Message, at place) error {
	if len(p.Items) >= max(p.size, 1) || p.bytes >= pageBytes {
		p.Next = fmt.Sprintf("%d.%d.%s", p.last.millis, p.last.position, p.last.broker)
		return errEnough
	}
	p.bytes += m.bodyBytes()
	p.Items, p.last = append(p.Items, item), &at
	return nil
}

func parsePlace(cursor string) (*place, error) {
	if parts := strings.SplitN(cursor, ".", 3); len(parts) == 3 {
		millis, badTime := strconv.ParseUint(parts[0], 10, 48)
		position, badPosition := strconv.ParseUint(parts[1], 10, 63)
		if badTime == nil && badPosition == nil {
			return &place{int64(millis), parts[2], message.Position(position)}, nil
		}
	}
	return nil, errors.New("that cursor was not given by this search; start again without one")
}
