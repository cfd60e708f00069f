// Package monitoring has Prometheus's own tool check the alert rules and the dashboard.
package monitoring

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool is not installed")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", args, err, out)
	}
}

func TestAlertsFireAtTheirThresholds(t *testing.T) {
	promtool(t, "check", "rules", "../../deploy/alerts.yml")
	promtool(t, "test", "rules", "testdata/alerts_test.yml")
}

func TestDashboardQueriesAreValid(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("../../deploy/grafana.json")
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("%d panels, %v", len(dashboard.Panels), err)
	}
	var groups []any
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rule := map[string]string{"record": "query" + strings.Repeat("_", len(groups)), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")}
			groups = append(groups, map[string]any{"name": rule["record"], "rules": []any{rule}})
		}
	}
	rules := filepath.Join(t.TempDir(), "rules.yml")
	if text, err = json.Marshal(map[string]any{"groups": groups}); err == nil {
		err = os.WriteFile(rules, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", rules)
}
