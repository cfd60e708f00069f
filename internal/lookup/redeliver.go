package lookup

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// requestPositions is how many records one request names.
const requestPositions = 100

// Uncertain is the result of a redelivery whose broker did not answer.
const Uncertain = "unknown"

// Target is a record to send again. Its JSON names, and those of [Result], are a public contract.
type Target struct {
	Topic     string   `json:"topic"`
	UniqueKey string   `json:"uniqueKey"`
	OffsetID  string   `json:"offsetId"`
	Keys      []string `json:"keys"`
	Tag       string   `json:"tag"`

	broker   link.Broker
	position message.Position
}

// Target returns the record that stands for the story's message.
func (s *Story) Target() Target {
	return Target{s.Topic, s.UniqueKey, s.OffsetID, s.Keys, s.Tag, s.broker, s.position}
}

// Result is what a redelivery did with one message.
type Result struct {
	Target
	Group string `json:"group"`
	// Result is one of those in package protocol, or [Uncertain].
	Result string `json:"result"`
	// CopyID is the offset id of the copy.
	CopyID  string `json:"copyOffsetId,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Warning string `json:"warning,omitempty"`
	// NotServed says that it was refused since its broker is Apache's.
	NotServed bool `json:"-"`
}

// Redeliver sends targets again, in order, as how says; its positions are ignored. Each target gets
// a result, also if its broker fails. The error is ctx's or report's.
func (s *Service) Redeliver(ctx context.Context, targets []Target, how protocol.RedeliverRequest, report func([]Result) error) error {
	for run := range byBroker(targets) {
		if err := ctx.Err(); err != nil {
			return err
		}
		how.Positions = positionsOf(run)
		resp, err := s.askToRedeliver(ctx, run[0].broker, how)
		if resp.Survey != nil {
			return ctx.Err()
		}
		if err == nil && len(resp.Results) != len(run) {
			err = errors.New("its answer lacks results")
		}
		results := make([]Result, len(run))
		for i, t := range run {
			results[i] = Result{Target: t, Group: how.Group, Warning: resp.Warning}
			switch r := &results[i]; {
			case err == nil:
				r.Result, r.CopyID, r.Reason = resp.Results[i].Result, resp.Results[i].OffsetID, resp.Results[i].Reason
			case link.HasCode(err, protocol.GroupNotExist), link.HasCode(err, protocol.ServiceNotAvailable),
				link.HasCode(err, protocol.NoPermission), errors.Is(err, link.ErrNotServed):
				r.Result, r.Reason, r.NotServed = protocol.Refused, t.broker.Name+": "+err.Error(), errors.Is(err, link.ErrNotServed)
			default:
				r.Result, r.Reason = Uncertain, t.broker.Name+": "+err.Error()
			}
		}
		if err := report(results); err != nil {
			return err
		}
	}
	return nil
}

// askToRedeliver repeats a request for as long as the broker is scanning for earlier copies. If ctx
// ends meanwhile, the response has a survey, and nothing was sent.
func (s *Service) askToRedeliver(ctx context.Context, b link.Broker, req protocol.RedeliverRequest) (resp protocol.RedeliverResponse, err error) {
	for {
		resp = protocol.RedeliverResponse{}
		// The request under way is awaited, to keep the results exact.
		if err := link.CallJSON(context.WithoutCancel(ctx), s.cluster, b, protocol.Redeliver, &req, &resp); err != nil {
			return protocol.RedeliverResponse{}, err
		}
		if req.Survey = resp.Survey; req.Survey == nil || ctx.Err() != nil {
			return resp, nil
		}
	}
}

// byBroker yields runs of targets that one request can name.
func byBroker(targets []Target) iter.Seq[[]Target] {
	return func(yield func([]Target) bool) {
		for chunk := range slices.Chunk(targets, 10*requestPositions) {
			chunk = slices.Clone(chunk)
			for len(chunk) > 0 {
				var run []Target
				chunk = slices.DeleteFunc(chunk, func(t Target) bool {
					takes := len(run) == 0 || t.broker == run[0].broker && len(run) < requestPositions
					if takes {
						run = append(run, t)
					}
					return takes
				})
				if !yield(run) {
					return
				}
			}
		}
	}
}

func positionsOf(targets []Target) []message.Position {
	positions := make([]message.Position, len(targets))
	for i := range targets {
		positions[i] = targets[i].position
	}
	return positions
}
