package state

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
)

// applyAccounts needs mu.
func (s *State) applyAccounts(r *control.Accounts) {
	for _, a := range r.Put {
		s.mu.accounts.put(a.Name, &a)
	}
	for _, name := range r.Delete {
		s.mu.accounts.remove(name)
	}
	s.accountsVersion.Add(1)
}

// AccountsVersion grows with each change of an account, and is 0 until there is one. It takes no
// lock, since every request asks.
func (s *State) AccountsVersion() uint64 { return s.accountsVersion.Load() }

// Account returns an account, or nil.
func (s *State) Account(name string) *control.Account {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.accounts.rows[name]
}

// Accounts returns every account, in no order.
func (s *State) Accounts() []*control.Account {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.mu.accounts.rows))
}

// Masked returns a row's value with no secret in it.
func Masked(key, value []byte) []byte {
	if len(key) == 0 || key[0] != accountPrefix {
		return value
	}
	var account control.Account
	_ = json.Unmarshal(value, &account) // What cannot be read is left out.
	account.Secret = control.MaskedSecret
	return jsonCodec[control.Account]().append(nil, account)
}
