package keyindex

import (
	"fmt"
	"testing"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

// Order numbers count up, which is the worst case for a weak scramble.
func TestAFilterPassesEveryKeyOfItsFileAndFewOthers(t *testing.T) {
	const keys = 20_000
	x := open(t, disktest.New(), 1000, keys+1)
	defer x.Close()
	key := func(i int) string { return fmt.Sprintf("order-%07d", i) }
	for i := range keys + 1 {
		add(t, x, indexed{position: message.Position(100 + i), keys: key(i)})
	}
	checkpoint(t, x, 1)
	c := chain{index: x, info: x.mu.sealed[0]}
	defer c.close()
	var passed [2]int
	for i := range 2 * keys {
		ok, err := c.mayHave(KeyHash([]byte(key(i))))
		if must(t, err); ok {
			passed[i/keys]++
		}
	}
	if passed[0] != keys || passed[1] > keys/25 {
		t.Errorf("of %d keys in the file %d passed, and of as many others %d", keys, passed[0], passed[1])
	}
}
