package loadgen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxIDs bounds the memory that a topic's offset ids take, at 16 bytes each.
const maxIDs = 10_000_000

// storedID is where a broker said that it put a message.
type storedID struct {
	serial   serial
	position message.Position
}

// KeepIDs makes [Topic.Send] note offset ids from now on, which slows it. If more than ten
// million messages are expected, it notes that many, evenly spaced.
func (t *Topic) KeepIDs(expected int64) { t.idSpacing = int((expected-1)/maxIDs) + 1 }

// LookupByID is [Topic.Lookup] by offset id, among those noted since [Topic.KeepIDs].
func (t *Topic) LookupByID(ctx context.Context, limit Limit) (Result, error) {
	if len(t.ids) == 0 {
		return Result{}, errors.New("nothing to look up: no offset id has been kept")
	}
	fixed := fmt.Appendf(nil, `"topic":"%s","offset":"`, t.name)
	ids := t.ids
	return t.lookUp(ctx, limit, protocol.ViewMessageByID, func(fields []byte) ([]byte, serial) {
		id := ids[rand.N(len(ids))]
		return append(strconv.AppendInt(append(fields, fixed...), int64(id.position), 10), '"'), id.serial
	})
}

// keepIDs returns a function that decodes one in spacing of the acknowledgements it is given.
func (w *worker) keepIDs(sent *sendFrames, spacing int) func(frame []byte) error {
	var (
		seen   int
		source bytes.Reader
		resp   remoting.Command
	)
	decoder := remoting.NewReader(&source)
	return func(frame []byte) error {
		if seen++; (seen-1)%spacing != 0 {
			return nil
		}
		source.Reset(frame)
		if err := decoder.Read(&resp); err != nil {
			return err
		}
		id, ok := message.ParseOffsetID(string(resp.Fields.Get("msgId")))
		if !ok {
			return fmt.Errorf("an acknowledgement has %q for an offset id", resp.Fields.Get("msgId"))
		}
		w.ids = append(w.ids, storedID{sent.serialOf(&resp), id.Position})
		return nil
	}
}
