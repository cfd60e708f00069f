package history

import (
	"slices"
	"testing"
)

func TestMovesOfOneMillisecondKeepTheirOrder(t *testing.T) {
	offered, passed, rewound := event{kind: Offered, reader: 1}, event{kind: Passed}, event{kind: Rewound}
	began, farBack := event{kind: Began}, event{kind: Rewound, to: wideOffsets + 1}
	for _, want := range [][]event{{offered, began, rewound, offered}, {offered, began}, {passed, farBack, passed}, {passed, rewound, passed, farBack}} {
		var narrow, wide []event
		for _, e := range want {
			if e.isWide() {
				wide = append(wide, e)
			} else {
				narrow = append(narrow, e)
			}
		}
		got := slices.Concat(narrow, wide)
		if chainMoves(got); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
