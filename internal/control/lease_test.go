package control_test

import (
	"reflect"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
)

func init() {
	samples = append(samples,
		&control.Grants{
			Reader: control.Reader{Group: "billing", Client: "c1", Filter: control.Filter{Language: "TAG", Expression: "a"}},
			Ticket: 1 << 31, InvisibleMillis: 60_000, Renewals: 358,
			Queues: []control.QueueGrant{{Queue: queue, Was: control.NoCursor, From: 5, To: 300, Messages: []control.Granted{
				{Offset: 2}, {Offset: 6, Position: 1 << 40, Key: 9}, {Offset: 299, Position: 1<<40 + 500, Key: 9, Held: true},
			}}},
		},
		&control.Returns{Group: "billing", Returns: []control.Return{
			{Queue: queue, Offset: 6, Ticket: 1 << 31, Ending: control.Acked},
			{Queue: queue, Offset: 2, Ticket: 3, Ending: control.Deferred, InvisibleMillis: 5000},
		}},
	)
}

func TestAGrantToAKnownReaderLeavesItsFilterOut(t *testing.T) {
	sent := control.Grants{ID: 4, Reader: control.Reader{Group: "g", Client: "c", Filter: control.Filter{Language: "TAG", Expression: "a"}}}
	got, err := control.Parse(sent.Type(), control.Version, control.Append(nil, &sent))
	if sent.Filter = (control.Filter{}); err != nil || !reflect.DeepEqual(got, &sent) {
		t.Errorf("got %+v, %v", got, err)
	}
}
