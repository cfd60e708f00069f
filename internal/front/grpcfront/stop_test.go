package grpcfront

import (
	"errors"
	"io"
	"testing"

	"github.com/contrailmq/contrail/internal/rpc"
)

func TestAStopEndsOnlyNodesStreamWithoutAnError(t *testing.T) {
	for language, clean := range map[string]bool{"HTTP": true, "JAVA": false} {
		t.Run(language, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				line := r.with(rpc.HeaderLanguage, language).introduce(publishing(topicT))
				line.next()
				r.stop()
				var err error
				for err == nil {
					err = line.stream.RecvMsg(new(rpc.TelemetryCommand))
				}
				expect(t, err.Error(), errors.Is(err, io.EOF), clean)
			})
		})
	}
}
