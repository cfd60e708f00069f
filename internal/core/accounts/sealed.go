package accounts

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"slices"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Seal returns some accounts for another broker to [Service.Adopt]. Whoever carries them there
// cannot read their secret keys, unless they have the cluster secret.
func (s *Service) Seal(names []string, clusterSecret control.Secret) ([]byte, error) {
	box, err := newBox(clusterSecret)
	if err != nil {
		return nil, err
	}
	var users []protocol.User
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		a := s.State.Account(name)
		if a == nil {
			return nil, errNoAccount(name)
		}
		user := access.Describe(a)
		user.Secret = string(a.Secret)
		users = append(users, user)
	}
	plain, err := json.Marshal(users)
	return box.Seal(nil, nil, plain, nil), err
}

// Adopt creates those of some sealed accounts that the broker lacks, and changes no other.
func (s *Service) Adopt(sealed []byte, clusterSecret control.Secret) error {
	box, err := newBox(clusterSecret)
	if err != nil {
		return err
	}
	var users []protocol.User
	if plain, err := box.Open(nil, nil, sealed, nil); err != nil || json.Unmarshal(plain, &users) != nil {
		return fault.Invalid.Errorf("the accounts were not sealed under this broker's CONTRAIL_CLUSTER_SECRET; give both brokers the same one")
	}
	return s.change(func(r *control.Accounts) error {
		return convert(r, slices.DeleteFunc(users, func(u protocol.User) bool { return s.State.Account(u.Name) != nil }))
	})
}

func newBox(clusterSecret control.Secret) (cipher.AEAD, error) {
	if clusterSecret == "" {
		return nil, fault.Impossible.Errorf("accounts pass between brokers only under a cluster secret; start both with the same CONTRAIL_CLUSTER_SECRET")
	}
	key, err := hkdf.Key(sha256.New, []byte(clusterSecret), nil, "contrail sealed accounts 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
