package store

import "github.com/contrailmq/contrail/internal/receipts"

// Receipts returns what the sends to topics that de-duplicate were answered, to be read.
func (s *Store) Receipts() *receipts.Book { return s.receipts }
