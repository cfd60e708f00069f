// Package accounts changes accounts. Package access decides by them, and by whom they may be changed.
//
// Once there is an account, there is always an enabled administrator, so that no change can open
// a broker to all or close it to all.
package accounts

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
)

// Limits on one broker.
const (
	maxAccounts    = 10_000
	maxRules       = 4096 // of one account
	maxNameBytes   = 128
	maxSecretBytes = 512
)

// State is where accounts are read.
type State interface {
	Account(name string) *control.Account
	Accounts() []*control.Account
}

// Service is safe for concurrent use.
type Service struct {
	State  State
	Record func(...control.Record) error
	// Sync makes what was recorded survive a power cut, which must not bring an account back.
	Sync func() error
	// Changed ends whatever rested on a permission that is gone.
	Changed func()

	mu sync.Mutex // one change at a time, since each reads what it replaces
}

// List returns the accounts whose names contain some text, by name.
func (s *Service) List(containing string) []*control.Account {
	all := slices.DeleteFunc(s.State.Accounts(), func(a *control.Account) bool { return !strings.Contains(a.Name, containing) })
	slices.SortFunc(all, func(a, b *control.Account) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Install makes an enabled administrator, in the place of any account of that name. It is for
// whoever starts the process, and is the only way to a first account.
func (s *Service) Install(name string, secret control.Secret) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(&control.Accounts{Put: []control.Account{{Name: name, Secret: secret, Admin: true}}})
}

// Edit changes one account. edit gets a copy; if there is none yet, only its name is set.
func (s *Service) Edit(name string, edit func(a *control.Account, exists bool) error) error {
	return s.change(func(r *control.Accounts) error {
		a, old := control.Account{Name: name}, s.State.Account(name)
		if old != nil {
			a = *old
			a.Rules = slices.Clone(a.Rules)
		}
		err := edit(&a, old != nil)
		r.Put = []control.Account{a}
		return err
	})
}

// Update is [Service.Edit] for an account that must exist.
func (s *Service) Update(name string, edit func(*control.Account) error) error {
	return s.Edit(name, func(a *control.Account, exists bool) error {
		if !exists {
			return errNoAccount(name)
		}
		return edit(a)
	})
}

// Delete removes an account.
func (s *Service) Delete(name string) error {
	return s.change(func(r *control.Accounts) error {
		if r.Delete = []string{name}; s.State.Account(name) == nil {
			return errNoAccount(name)
		}
		return nil
	})
}

func errNoAccount(name string) error {
	return fault.NotFound.Errorf("there is no account %.200q; letter case matters", name)
}

func (s *Service) change(fill func(*control.Accounts) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.State.Accounts()) == 0 {
		return fault.Impossible.Errorf("this broker has no administrator yet; start it with CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY set, which creates one")
	}
	var r control.Accounts
	if err := fill(&r); err != nil {
		return err
	}
	return s.commit(&r)
}

// commit needs mu.
func (s *Service) commit(r *control.Accounts) error {
	after := make(map[string]*control.Account)
	for _, a := range s.State.Accounts() {
		after[a.Name] = a
	}
	for i := range r.Put {
		a := &r.Put[i]
		if err := Check(a); err != nil {
			return err
		}
		a.ChangedMillis, after[a.Name] = time.Now().UnixMilli(), a
	}
	for _, name := range r.Delete {
		delete(after, name)
	}
	administered := false
	for _, a := range after {
		administered = administered || a.Admin && !a.Disabled
	}
	if !administered {
		return fault.Impossible.Errorf("that would leave no enabled administrator; make another one first")
	}
	if len(after) > maxAccounts {
		return fault.Invalid.Errorf("that would make %d accounts, and the limit is %d", len(after), maxAccounts)
	}
	if err := s.Record(r); err != nil {
		return err
	}
	s.Changed()
	return s.Sync()
}

// Check says what is wrong with an account, if anything.
func Check(a *control.Account) error {
	unseen := func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) }
	switch secret := string(a.Secret); {
	case a.Name == "" || len(a.Name) > maxNameBytes || strings.ContainsFunc(a.Name, unseen):
		return fault.Invalid.Errorf("%.200q cannot be an access key; use 1 to %d bytes of visible characters, without spaces", a.Name, maxNameBytes)
	case secret == "" || len(secret) > maxSecretBytes || !utf8.ValidString(secret) || strings.ContainsFunc(secret, unicode.IsControl):
		return fault.Invalid.Errorf("the account %q needs a secret key of 1 to %d bytes of UTF-8, without line breaks or other control characters", a.Name, maxSecretBytes)
	case len(a.Rules) > maxRules:
		return errTooManyRules(a.Name)
	}
	return nil
}

func errTooManyRules(name string) error {
	return fault.Invalid.Errorf("the account %.200q would have more than %d rules; cover several names with a prefix, as in Topic:orders-*", name, maxRules)
}
