package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// ErrNotServed is the failure of a broker that does not know one of Contrail's own requests.
var ErrNotServed = errors.New("it does not serve that, as only Contrail's brokers do")

// Caller makes requests of brokers, as a [Client] does.
type Caller interface {
	Call(ctx context.Context, b Broker, req *remoting.Command) (*remoting.Command, error)
}

// CallJSON is [Exchange] for a request with a JSON body.
func CallJSON(ctx context.Context, c Caller, b Broker, code remoting.Code, req, into any) error {
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	return Exchange(ctx, c, b, remoting.NewRequest(code, nil, body), into)
}

// Exchange makes a request, and reads the JSON body of its answer unless into is nil.
func Exchange(ctx context.Context, c Caller, b Broker, req *remoting.Command, into any) error {
	resp, err := c.Call(ctx, b, req)
	if HasCode(err, protocol.NotSupported) {
		return ErrNotServed
	}
	if err != nil || into == nil {
		return err
	}
	if err := protocol.Unmarshal(resp.Body, into); err != nil {
		return fmt.Errorf("its answer cannot be read: %w", err)
	}
	return nil
}
