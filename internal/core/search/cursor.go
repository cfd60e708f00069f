package search

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
)

// cursor is all the state of a search between pages. Positions never change, so it stays valid
// through sends, restarts and rebuilt indexes.
type cursor struct {
	// after is the last candidate dealt with.
	after keyindex.Candidate
	// end is where the log ended when the search began. It sees nothing newer.
	end message.Position
	// page tells two cursors apart while a scan looks for its place.
	page int64
	// A search for copies has dealt with this many keys, and has yet to scan the log before gap.
	keys int64
	gap  message.Position
}

func (c cursor) encode() string {
	return fmt.Sprintf("%d.%d.%d.%d.%d.%d", c.after.Position, c.after.Entry, c.end, c.page, c.keys, c.gap)
}

func parseCursor(text string) (cursor, error) {
	var n [6]int64
	parts := strings.SplitN(text, ".", len(n))
	ok := len(parts) == len(n)
	for i, part := range parts {
		number, err := strconv.ParseUint(part, 10, 62)
		n[i], ok = int64(number), ok && err == nil
	}
	if !ok || n[1] > math.MaxUint32 {
		return cursor{}, fault.Invalid.Errorf("%.40q is not a cursor that this broker gave; search again without it", text)
	}
	after := keyindex.Candidate{Position: message.Position(n[0]), Entry: uint32(n[1])}
	return cursor{after, message.Position(n[2]), n[3], n[4], message.Position(n[5])}, nil
}

// lastKey is the cursor that a caller of [Service.Query] builds from a record:
// hour@topic@type@key@uniqueKey@offset.
type lastKey struct {
	hourMillis int64
	uniqueKey  string
	position   message.Position
}

// parseLastKey reads from both ends, since the key in the middle may hold an @.
func parseLastKey(text string) (lastKey, error) {
	if parts := strings.Split(text, "@"); len(parts) >= 6 {
		hour, hourErr := strconv.ParseUint(parts[0], 10, 62)
		position, positionErr := strconv.ParseUint(parts[len(parts)-1], 10, 62)
		if hourErr == nil && positionErr == nil {
			return lastKey{int64(hour), parts[len(parts)-2], message.Position(position)}, nil
		}
	}
	return lastKey{}, fault.Invalid.Errorf("the lastKey %.100q is not hour@topic@type@key@uniqueKey@offset", text)
}
