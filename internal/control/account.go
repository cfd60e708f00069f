package control

import (
	"fmt"
	"io"
	"net/netip"
)

// Secret is a secret key. Signatures are checked with the key itself, so a hash cannot stand for
// it. It prints as stars; only JSON, the stored form, has its text.
type Secret string

// MaskedSecret is shown in place of any.
const MaskedSecret = "******"

// Format implements [fmt.Formatter].
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, MaskedSecret) }

// Actions is a set of things that may be done to a resource. Package access names the bits.
type Actions uint8

// ResourceKind is "Topic", "Group" or "Cluster". In a rule it is empty for all three.
type ResourceKind string

// Rule allows or denies actions on the resources that it matches.
type Rule struct {
	Kind ResourceKind `json:"kind,omitempty"`
	// Name is a whole name, or with Prefix the beginning of one.
	Name    string  `json:"name,omitempty"`
	Prefix  bool    `json:"prefix,omitempty"`
	Actions Actions `json:"actions"`
	// Sources is empty for any address.
	Sources []netip.Prefix `json:"sources,omitempty"`
	Deny    bool           `json:"deny,omitempty"`
	// Default rules count only where no other matches.
	Default bool `json:"default,omitempty"`
}

// Account is a user and its rules. Its name is its access key.
type Account struct {
	Name          string `json:"name"`
	Secret        Secret `json:"secret"`
	Admin         bool   `json:"admin,omitempty"`
	Disabled      bool   `json:"disabled,omitempty"`
	Rules         []Rule `json:"rules,omitempty"`
	ChangedMillis int64  `json:"changedMillis,omitempty"`
}

// Accounts replaces and deletes whole accounts, in one step.
type Accounts struct {
	Put    []Account `json:"put,omitempty"`
	Delete []string  `json:"delete,omitempty"`
}

// Type implements [Record].
func (*Accounts) Type() Type { return typeAccounts }
