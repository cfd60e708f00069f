// Package opentelemetry shows how the client's hooks carry OpenTelemetry's context from a sender to
// a handler, in the properties of the message. Copy this file: the package is a module of its own,
// so that the client's users do not inherit the dependency.
package opentelemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/contrailmq/contrail/client"
)

// Hooks returns those for producers and consumers alike. The span of a single message is a child
// of its sender's; that of a batch has a link to each.
func Hooks(tracer trace.Tracer, propagator propagation.TextMapPropagator) client.Hooks {
	return client.Hooks{
		BeforeSend: func(ctx context.Context, m *client.Message) context.Context {
			ctx, _ = tracer.Start(ctx, "send "+m.Topic, trace.WithSpanKind(trace.SpanKindProducer))
			propagator.Inject(ctx, propagation.MapCarrier(m.Properties))
			return ctx
		},
		AfterSend: func(ctx context.Context, _ *client.Message, r client.Receipt, err error) {
			trace.SpanFromContext(ctx).SetAttributes(attribute.String("messaging.message.id", r.UniqueKey))
			end(ctx, err)
		},
		BeforeConsume: func(ctx context.Context, batch []*client.Delivery) context.Context {
			var links []trace.Link
			for _, d := range batch {
				if sender := propagator.Extract(ctx, propagation.MapCarrier(d.Properties)); len(batch) == 1 {
					ctx = sender
				} else {
					links = append(links, trace.LinkFromContext(sender))
				}
			}
			ctx, _ = tracer.Start(ctx, "process "+batch[0].Topic, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...))
			return ctx
		},
		AfterConsume: func(ctx context.Context, _ []*client.Delivery, err error) { end(ctx, err) },
	}
}

func end(ctx context.Context, err error) {
	span := trace.SpanFromContext(ctx)
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}
