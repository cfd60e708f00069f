package classic

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// What the requests about topics and those about groups have in common.

const (
	// routeWait is how long a reply waits for a slow name server. Tools give up after 3 s.
	routeWait = 2 * time.Second
	// maxAttributeBytes bounds the names and values of one topic's or group's attributes.
	maxAttributeBytes = 16 << 10
)

// checkExpected refuses a change whose sender has read other settings than those with the stamp.
func checkExpected(req *request, stamp string) error {
	if expected := req.OptionalText(protocol.ExpectedField); expected != "" && expected != stamp {
		return fault.Impossible.Errorf("its settings have changed since they were read; try again")
	}
	return nil
}

// changeAttributes applies changes whose names are "+name", to set it, or "-name".
func changeAttributes(old, changes map[string]string) (map[string]string, error) {
	attributes := make(map[string]string)
	maps.Copy(attributes, old)
	for change, value := range changes {
		if name, ok := strings.CutPrefix(change, "+"); ok && name != "" {
			if _, removed := changes["-"+name]; removed {
				return nil, fault.Invalid.Errorf("the attribute %.40q is both set and removed; give one of the two", name)
			}
			attributes[name] = value
		} else if name, ok := strings.CutPrefix(change, "-"); ok {
			delete(attributes, name)
		} else {
			return nil, fault.Invalid.Errorf("the attribute %.40q is not +name=value or -name", change)
		}
	}
	size := 0
	for name, value := range attributes {
		size += len(name) + len(value)
	}
	if size > maxAttributeBytes {
		return nil, fault.Invalid.Errorf("the attributes have %d bytes, and the limit is %d", size, maxAttributeBytes)
	}
	return attributes, nil
}

// onceRouted holds back a success until its topic has a route, so that a script can use it at once.
func (s *session) onceRouted(err error) (response, error) {
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), routeWait)
		defer cancel()
		s.AwaitRoutes(ctx)
	}
	return response{}, err
}

func (s *session) dataVersion() protocol.DataVersion {
	return protocol.DataVersion{Timestamp: s.Stats.Started.UnixMilli()}
}
