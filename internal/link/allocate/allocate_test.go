package allocate

import (
	"slices"
	"testing"
)

func TestSharesAreJavas(t *testing.T) {
	// In UTF-16 the emoji sorts before U+FF21, and in UTF-8 after it.
	members := []string{"Ａ", "b", "😀", "a"}
	for queues, want := range map[int][][]int{
		2: {{}, {1}, {}, {0}},
		6: {{5}, {2, 3}, {4}, {0, 1}},
		8: {{6, 7}, {2, 3}, {4, 5}, {0, 1}},
	} {
		all := []int{0, 1, 2, 3, 4, 5, 6, 7}[:queues]
		for i, self := range members {
			if got := Share(all, members, self); !slices.Equal(got, want[i]) {
				t.Errorf("%s got %v of %d queues, want %v", self, got, queues, want[i])
			}
		}
		if got := Share(all, members, "stranger"); len(got) > 0 {
			t.Errorf("a stranger got %v", got)
		}
	}
}
