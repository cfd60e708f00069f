package receipts

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
)

// numbered returns the receipts of different messages, all of one generation.
func numbered(from, count int) (all control.Receipts) {
	for n := range count {
		r := issued(1, 1000, 1000)
		r.Digest = sha256.Sum256(fmt.Append(nil, from+n))
		all = append(all, r)
	}
	return all
}

func (b *Book) expectAll(t *testing.T, want control.Receipts) {
	t.Helper()
	for i := range want {
		if got, err := b.Find(&want[i].SendID, 1000); got != want[i].Receipt || err != nil {
			t.Fatalf("receipt %d: got %v, %v", i, got, err)
		}
	}
}

func TestFewFirstSendsSearchTheStore(t *testing.T) {
	b, stored := newBook(t), numbered(0, 10_000)
	check(t, b.Issue(stored))
	b.expectAll(t, stored)
	searches := 0
	for _, r := range numbered(10_000, 10_000) {
		searches += len(b.candidates(nil, &r.SendID, 1000))
	}
	if searches > 200 {
		t.Errorf("%d of 10,000 first sends search the store", searches)
	}
	check(t, b.Expire(3000, 0))
	if b.mu.spare != sieveWords {
		t.Errorf("%d words were not given back", sieveWords-b.mu.spare)
	}
}

func TestNoReceiptIsMissedAfterARestartOrBeyondTheMemoryLimit(t *testing.T) {
	b, stored := newBook(t), numbered(0, 2000)
	b.mu.spare = firstLayerWords
	check(t, b.Issue(stored[:1000]))
	b.expectAll(t, stored[:1000])
	if b.mu.spare != firstLayerWords {
		t.Errorf("a sieve that gave up left %d words", b.mu.spare)
	}

	b, err := Open(b.db)
	check(t, err)
	check(t, b.Issue(stored[1000:]))
	b.expectAll(t, stored)
}
