package api

import "net/http"

// Limits on a change in bulk, whose messages are all found before the first is touched.
const (
	maxTerms = 1000
	maxBulk  = 100_000
)

// selection says which of the messages that a search finds are meant. An empty list is never all.
type selection struct {
	Terms []string `json:"terms" doc:"Up to 1,000 ids or keys"`
	All   bool     `json:"all" doc:"In place of terms: all that the other fields match, up to 100,000"`
}

// each searches for every term, or once for the search's own, and returns the terms that found nothing.
func (s *selection) each(own string, find func(term string) (found bool, _ error)) (absent []string, _ error) {
	switch {
	case s.All == (len(s.Terms) > 0):
		return nil, invalidf("give either terms, which are ids or keys, or all as true")
	case len(s.Terms) > maxTerms:
		return nil, invalidf("%d terms are given, and the limit is %d; use all with a filter, or several requests", len(s.Terms), maxTerms)
	case s.All:
		_, err := find(own)
		return nil, err
	case own != "":
		return nil, invalidf("term goes with all; with terms, leave it out")
	}
	for _, term := range s.Terms {
		if term == "" {
			return nil, invalidf("one of the terms is empty, so nothing was changed")
		}
		found, err := find(term)
		if err != nil {
			return nil, err
		}
		if !found {
			absent = append(absent, term)
		}
	}
	return absent, nil
}

func checkBulk(count int) error {
	if count > maxBulk {
		return statusf(http.StatusConflict, "over %d messages match, so nothing was changed; narrow the search, or use the command line", maxBulk)
	}
	return nil
}
