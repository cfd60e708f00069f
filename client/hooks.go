package client

import (
	"context"
	"slices"
)

// Hooks run around sends and consumptions, for metrics and tracing. Any may be nil. They are called
// concurrently, and hold up what they surround.
//
// A Before hook returns the context for what follows, which its After hook gets back: the one that
// it was given, or one derived from that.
type Hooks struct {
	// BeforeSend may change the message, which is a copy with a map of Properties of its own, never
	// nil. It runs once for each message, however many attempts follow.
	BeforeSend func(ctx context.Context, m *Message) context.Context
	AfterSend  func(ctx context.Context, m *Message, r Receipt, err error)
	// BeforeConsume gives the handler its context. [PullConsumer.Poll] runs both hooks before it
	// returns a batch.
	BeforeConsume func(ctx context.Context, batch []*Delivery) context.Context
	// AfterConsume gets the handler's error, or its panic as one.
	AfterConsume func(ctx context.Context, batch []*Delivery, err error)
}

// WithHooks adds hooks. Several sets nest: the first one's Before runs first, and its After last.
func WithHooks(h Hooks) Option {
	return Option{"WithHooks", producerRole | consumerRoles, func(s *settings) error {
		s.hooks = append(s.hooks, h)
		return nil
	}}
}

// hookRun is one passage through the hooks, with the context that each set returned.
type hookRun struct {
	hooks    []Hooks
	contexts []context.Context
}

func beforeSend(ctx context.Context, hooks []Hooks, m *Message) hookRun {
	run := hookRun{hooks: hooks}
	for _, h := range hooks {
		if h.BeforeSend != nil {
			ctx = h.BeforeSend(ctx, m)
		}
		run.contexts = append(run.contexts, ctx)
	}
	return run
}

func (run hookRun) afterSend(m *Message, r Receipt, err error) {
	for i, ctx := range slices.Backward(run.contexts) {
		if after := run.hooks[i].AfterSend; after != nil {
			after(ctx, m, r, err)
		}
	}
}

func beforeConsume(ctx context.Context, hooks []Hooks, batch []*Delivery) (context.Context, hookRun) {
	run := hookRun{hooks: hooks}
	for _, h := range hooks {
		if h.BeforeConsume != nil {
			ctx = h.BeforeConsume(ctx, batch)
		}
		run.contexts = append(run.contexts, ctx)
	}
	return ctx, run
}

func (run hookRun) afterConsume(batch []*Delivery, err error) {
	for i, ctx := range slices.Backward(run.contexts) {
		if after := run.hooks[i].AfterConsume; after != nil {
			after(ctx, batch, err)
		}
	}
}
