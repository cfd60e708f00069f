// Package admin manages a whole cluster's topics, groups and brokers. It asks every broker and
// merges the answers; front ends only present what it returns.
//
// A broker that fails does not stop the others: a method then returns what they gave, with a
// [*BrokersError]. Apache's brokers are asked through the requests of Apache's tools, and leave
// empty what those cannot tell.
//
// The JSON names of the results are a public contract: fields may be added, and never renamed.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

var (
	// ErrNoGroup says that no broker has the group.
	ErrNoGroup = errors.New("the group does not exist")
	// ErrExists says that what was to be created exists, with other settings.
	ErrExists = errors.New("it exists already, with other settings")

	// errUnreadQueues refuses settings under which messages would be stored and never delivered.
	errUnreadQueues = errors.New("no consumer would read the others, so raise the number of queues too")
	// errAccounts is the failure of a broker whose accounts cannot be taken over.
	errAccounts = errors.New("its accounts cannot be copied")
	// errAbsent is the answer of a broker that does not have what was asked about.
	errAbsent = errors.New("absent")
)

// Service is safe for concurrent use.
type Service struct {
	cluster *link.Client
	only    string
}

// New returns a service for all brokers that cluster's name servers know.
func New(cluster *link.Client) *Service { return &Service{cluster: cluster} }

// On returns the service for the broker of that name alone, or with "" for all.
func (s *Service) On(broker string) *Service { return &Service{s.cluster, broker} }

// Failure is why one broker has no part in a result.
type Failure struct {
	Broker link.Broker
	Err    error
}

// Silent reports whether the broker gave no answer. A change may then have been made or not.
func (f Failure) Silent() bool {
	_, refused := errors.AsType[*link.ResponseError](f.Err)
	answers := []error{errAccounts, link.ErrNotServed, ErrExists, errUnreadQueues, lookup.ErrStandIn, lookup.ErrCutOff}
	return !refused && !slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(f.Err, answer) })
}

// BrokersError says that some brokers failed. What the others did is done.
type BrokersError struct{ Failures []Failure }

func (e *BrokersError) Error() string {
	parts := make([]string, len(e.Failures))
	for i, f := range e.Failures {
		parts[i] = fmt.Sprintf("%v: %v", f.Broker, f.Err)
	}
	return strings.Join(parts, "\n")
}

func (e *BrokersError) Unwrap() (causes []error) {
	for _, f := range e.Failures {
		causes = append(causes, f.Err)
	}
	return causes
}

func (s *Service) brokers(ctx context.Context) ([]link.Broker, error) {
	brokers, err := s.cluster.Brokers(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(brokers) == 0:
		return nil, link.ErrNoBroker
	case s.only == "":
		return brokers, nil
	}
	if i := slices.IndexFunc(brokers, func(b link.Broker) bool { return b.Name == s.only }); i >= 0 {
		return brokers[i : i+1], nil
	}
	return nil, fmt.Errorf("the name servers know no broker %q; they know %s", s.only, strings.Join(names(brokers), ", "))
}

func names(brokers []link.Broker) (names []string) {
	for _, b := range brokers {
		names = append(names, b.Name)
	}
	return names
}

type answer[T any] struct {
	broker link.Broker
	value  T
}

// ask runs question for all brokers at once, and returns the answers by broker name. If every
// broker says that it does not have the subject, the error is ifAbsent.
func ask[T any](ctx context.Context, s *Service, ifAbsent error, question func(link.Broker) (T, error)) ([]answer[T], error) {
	brokers, err := s.brokers(ctx)
	if err != nil {
		return nil, err
	}
	values, errs := make([]T, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		asking.Go(func() { values[i], errs[i] = question(b) })
	}
	if asking.Wait(); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var answers []answer[T]
	var failed BrokersError
	for i, err := range errs {
		switch {
		case err == nil:
			answers = append(answers, answer[T]{brokers[i], values[i]})
		case !isAbsent(err):
			failed.Failures = append(failed.Failures, Failure{brokers[i], err})
		}
	}
	switch {
	case len(failed.Failures) > 0:
		return answers, &failed
	case len(answers) == 0:
		return nil, ifAbsent
	}
	return answers, nil
}

func isAbsent(err error) bool {
	return errors.Is(err, errAbsent) || link.HasCode(err, protocol.TopicNotExist) || link.HasCode(err, protocol.GroupNotExist)
}

// change is [ask] for a request without a result. It returns the names of the brokers that took it.
func (s *Service) change(ctx context.Context, ifAbsent error, do func(link.Broker) error) (done []string, err error) {
	answers, err := ask(ctx, s, ifAbsent, func(b link.Broker) (struct{}, error) { return struct{}{}, do(b) })
	for _, a := range answers {
		done = append(done, a.broker.Name)
	}
	return done, err
}

// maxRevisions bounds how often a change is made anew. Each time, another change has succeeded.
const maxRevisions = 32

// revise repeats a change that reads settings and writes them with [protocol.ExpectedField], for as
// long as other changes come between the two.
func revise(change func() error) error {
	for attempt := 1; ; attempt++ {
		if err := change(); attempt == maxRevisions || !link.HasCode(err, protocol.IllegalOperation) {
			return err
		}
	}
}

// call makes a request with a JSON body. resp may be nil.
func (s *Service) call(ctx context.Context, b link.Broker, code remoting.Code, req, resp any) error {
	return link.CallJSON(ctx, s.cluster, b, code, req, resp)
}

// get makes a request that has fields alone. resp may be nil.
func (s *Service) get(ctx context.Context, b link.Broker, code remoting.Code, fields remoting.Fields, resp any) error {
	return link.Exchange(ctx, s.cluster, b, remoting.NewRequest(code, fields, nil), resp)
}

func field(name, value string) remoting.Fields { return remoting.Fields{}.With(name, value) }

func noTopic(name string) error {
	return fmt.Errorf("%w: no broker has %q; letter case matters", link.ErrNoTopic, name)
}

func noGroup(name string) error {
	return fmt.Errorf("%w: no broker has %q; letter case matters", ErrNoGroup, name)
}

func values[T any](answers []answer[T], err error) ([]T, error) {
	all := make([]T, len(answers))
	for i := range answers {
		all[i] = answers[i].value
	}
	return all, err
}

// failedOn names the broker in an error of its own.
func failedOn(ctx context.Context, b link.Broker, err error) error {
	if _, named := errors.AsType[*BrokersError](err); err == nil || named || ctx.Err() != nil {
		return err
	}
	return &BrokersError{[]Failure{{b, err}}}
}

// together calls do for each item, some at a time, and begins no more after an error.
func together[T any](ctx context.Context, most int, items []T, do func(T) error) error {
	running, failing := errgroup.WithContext(ctx)
	running.SetLimit(most)
	for _, item := range items {
		if failing.Err() == nil {
			running.Go(func() error { return do(item) })
		}
	}
	return cmp.Or(running.Wait(), ctx.Err())
}

func (s *Service) bounds(ctx context.Context, q link.Queue) (first, end message.QueueOffset, err error) {
	if first, err = s.cluster.MinOffset(ctx, q); err == nil {
		end, err = s.cluster.MaxOffset(ctx, q)
	}
	return first, end, err
}
