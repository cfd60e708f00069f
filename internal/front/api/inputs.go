package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/lookup"
)

// The inputs that several operations share.

// The size of a page.
const (
	defaultLimit = 50
	maxLimit     = 1000
)

type paging struct {
	Limit  int    `json:"limit" doc:"Up to 1,000; 50 by default"`
	Cursor string `json:"cursor" doc:"The next of the page before"`
}

func (p *paging) size() (int, error) {
	if p.Limit > maxLimit {
		return 0, invalidf("a page has up to %d items, not %d; follow next for more", maxLimit, p.Limit)
	}
	return cmp.Or(p.Limit, defaultLimit), nil
}

// listing chooses part of a list of names.
type listing struct {
	Name   string `json:"name" doc:"Text in the name, in any letter case"`
	Offset int    `json:"offset" doc:"How many to pass over"`
	Limit  int    `json:"limit" doc:"Up to 1,000; 50 by default"`
}

// choose returns a page of the items that match, and how many do.
func choose[T any](l *listing, all []T, name func(*T) string) (page []T, total int, _ error) {
	size, err := (&paging{Limit: l.Limit}).size()
	text := strings.ToLower(strings.TrimSpace(l.Name))
	all = slices.DeleteFunc(all, func(item T) bool { return !strings.Contains(strings.ToLower(name(&item)), text) })
	page = all[min(l.Offset, len(all)):]
	return list(page[:min(size, len(page))]), len(all), err
}

// trimmed takes stray spaces off a name. One that is all spaces stays, since none would mean every one.
func trimmed(name string) string { return cmp.Or(strings.TrimSpace(name), name) }

type zoned struct {
	Zone string `json:"zone" doc:"The zone of times that have none, and of those inside sentences, such as +08:00; by default the server's"`
}

func (z zoned) now() (time.Time, error) {
	if z.Zone == "" {
		return time.Now(), nil
	}
	// A plus that was not escaped arrives as a space.
	t, err := time.Parse("Z07:00", strings.Replace(z.Zone, " ", "+", 1))
	if err != nil {
		return t, invalidf("the zone %.60q is not Z or an offset such as +08:00", z.Zone)
	}
	_, east := t.Zone()
	return time.Now().In(time.FixedZone("", east)), nil
}

// filters narrow a search.
type filters struct {
	Term   string `json:"term" doc:"An offset id, a unique key or a business key"`
	Prefix bool   `json:"prefix" doc:"Take term for the beginning of a key"`
	Topic  string `json:"topic"`
	Tag    string `json:"tag"`
	Where  string `json:"where" doc:"An SQL92 condition on the properties"`
	Grep   string `json:"grep" doc:"Text in the body, in the same letter case"`
	Since  string `json:"since" doc:"An age such as 2h, a date, a date and time, or epoch milliseconds"`
	Until  string `json:"until" doc:"Like since; a date includes its whole day"`
	zoned
}

func (f *filters) query() (q lookup.Query, _ error) {
	now, err := f.now()
	q = lookup.Query{Term: f.Term, Prefix: f.Prefix, Topic: trimmed(f.Topic), Tag: f.Tag, Where: f.Where, Grep: f.Grep, Zone: now.Location()}
	if f.Since != "" && err == nil {
		q.Since, err = lookup.ParseSince(f.Since, now)
	}
	if f.Until != "" && err == nil {
		q.Until, err = lookup.ParseUntil(f.Until, now)
	}
	return q, err
}
