package lookup

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// call makes one of our own requests, whose bodies are JSON both ways.
func call(ctx context.Context, cluster Cluster, b link.Broker, code remoting.Code, req, resp any) error {
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	answer, err := cluster.Call(ctx, b, remoting.NewRequest(code, nil, body))
	if link.HasCode(err, protocol.NotSupported) {
		return ErrNotServed
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(answer.Body, resp); err != nil {
		return fmt.Errorf("its answer cannot be read: %w", err)
	}
	return nil
}

// askWhy repeats a request for as long as the broker is scanning for its answer. progress may be nil.
func askWhy(ctx context.Context, cluster Cluster, b link.Broker, req protocol.WhyRequest, progress func(Progress)) (resp protocol.WhyResponse, err error) {
	for {
		resp = protocol.WhyResponse{}
		if err := call(ctx, cluster, b, protocol.Why, &req, &resp); err != nil || resp.Survey == nil {
			return resp, err
		}
		if req.Survey = resp.Survey; progress != nil {
			progress(newProgress(b.Name, req.Survey.Examined, req.Survey.ReachedMillis))
		}
	}
}
