package demo_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
	"github.com/contrailmq/contrail/internal/demo"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryOutcomeAndStateShowsWithinAMinute(t *testing.T) {
	var settings []contrailtest.Option
	for _, setting := range demo.Settings() {
		key, value, _ := strings.Cut(setting, "=")
		settings = append(settings, contrailtest.Set(key, value))
	}
	cluster := client.NameServers(contrailtest.Start(t, settings...).NameServer())
	shop, err := demo.Open(t.Context(), t.TempDir(), cluster)
	if err != nil {
		t.Fatal(err)
	}
	defer shop.Close()
	admin, err := client.NewAdmin(cluster)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()

	// By key, and then a group or a topic.
	missing := map[string]string{
		"order-1042 billing": "dead-lettered", "order-1042 shipping": "consumed", "order-1042 refunds": "filtered", "order-1042 fraud-check": "retrying",
		"order-1042 analytics": "waiting", "order-1042 loyalty": "skipped", "order-1044 warehouse": "delivered", "price-list storefront": "unknown",
		"order-1040 reminders": "scheduled", "order-1041 reminders": "recalled", "order-1043 payments": "rolled-back",
		"order-1047 payments": "unresolved", "order-1048 payments": "uncommitted",
	}
	wanted, got := maps.Clone(missing), make(map[string]string)
	for deadline := time.Now().Add(time.Minute); len(missing) > 0; time.Sleep(100 * time.Millisecond) {
		missing = maps.Clone(wanted)
		for subject := range wanted {
			key, _, _ := strings.Cut(subject, " ")
			stories, err := admin.Why(t.Context(), key)
			if err != nil || time.Now().After(deadline) {
				t.Fatalf("got %v, want %v (%v)", got, wanted, err)
			}
			for _, s := range stories {
				got[key+" "+s.Topic] = string(s.State)
				for group, g := range s.Groups {
					got[key+" "+group] = string(g.Outcome)
				}
			}
		}
		maps.DeleteFunc(missing, func(subject, want string) bool { return got[subject] == want })
	}
}
