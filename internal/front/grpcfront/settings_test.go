package grpcfront

import (
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/rpc"
)

// A push consumer repeats a refused change every second, for as long as its lease is renewed.
func TestNoRetryPolicyAsksForAnInvisibleTimeThatIsRefused(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		policy := func(language rpc.Language, version string) *rpc.RetryPolicy {
			return r.introduce(subscribing(language, version)).next().GetSettings().BackoffPolicy
		}
		expect(t, "Java's last", policy(rpc.Language_JAVA, "").GetCustomizedBackoff().Next[1].AsDuration(), 12*time.Hour)
		expect(t, "Node's longest", policy(rpc.Language_NODE_JS, "1.1.0").GetExponentialBackoff().Max.AsDuration(), 12*time.Hour)
	}, "messageDelayLevel=1s 1d")
}
