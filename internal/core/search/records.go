package search

import (
	"bytes"
	"errors"
	"math"

	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
)

// ByKey visits the records of any topic that have a key as a business key or, in either letter
// case, as their unique key; parked ones of every status too. It goes from the newest that lies
// before a position, or from the very newest if that is 0, until visit returns false. The records
// are visit's to keep, and visit must not search.
func (s *Service) ByKey(key string, before message.Position, visit func(message.Record) bool) error {
	s.AwaitAcknowledged()
	reader := s.Store.NewReader()
	defer reader.Close()
	var readErr error
	query := keyindex.Query{Key: key, UntilMillis: math.MaxInt64, After: keyindex.Candidate{Position: before}}
	err := s.Store.SearchIndex(query, func(c keyindex.Candidate) bool {
		_, r, err := reader.AppendAt(nil, c.Position)
		if err != nil {
			readErr = unlessExpired(err)
			return readErr == nil
		}
		labels := r.Properties().Labels()
		return !labels.HasKey(key) && !bytes.EqualFold(labels.UniqueKey, []byte(key)) || visit(r)
	})
	return errors.Join(err, readErr)
}
