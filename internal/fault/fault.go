// Package fault is the errors by which the broker's core refuses a request. Each front end maps
// the kinds to its own codes; the text names the cause and the fix, and is shown to the client.
package fault

import (
	"errors"
	"fmt"
)

// Kind says why a request was refused.
type Kind uint8

// The kinds of refusal.
const (
	// Internal is the kind of every error that is not a refusal.
	Internal Kind = iota
	Invalid
	BadMessage
	BadFilter
	NoTopic
	NoGroup
	NoSubscription
	NotFound
	Forbidden
	// Impossible says that the message is not in a state that allows what was asked.
	Impossible
	Unsupported
	// Unavailable says that trying again, here or on another broker, may help.
	Unavailable
)

type refusal struct {
	error
	kind Kind
}

func (r refusal) Unwrap() error { return r.error }

// Errorf returns an error of kind k.
func (k Kind) Errorf(format string, args ...any) error { return k.Wrap(fmt.Errorf(format, args...)) }

// Wrap gives an error the kind k. Nil stays nil.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err, k}
}

// KindOf returns the kind of an error.
func KindOf(err error) Kind {
	r, _ := errors.AsType[refusal](err)
	return r.kind
}
