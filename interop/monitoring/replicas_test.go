package monitoring

import "testing"

func TestReplicaAlertsFireAtTheirThresholds(t *testing.T) {
	promtool(t, "test", "rules", "testdata/replica_alerts_test.yml")
}
