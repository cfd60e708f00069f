package interop

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/grpcclient"
)

// expectHealth waits until the scene's group is nowhere behind but in what its consumers have
// fetched and do not hold, and then has an impatient doctor look at it.
func (s *scene) expectHealth() {
	s.t.Helper()
	var group struct {
		Topics []struct {
			Queues []struct {
				Lag         struct{ Messages, InFlight int }
				StuckMillis int
			}
		}
	}
	var shown string
	if !becomes(func() bool {
		shown, group.Topics = s.mustContrail("group", "show", s.group, "--json"), nil
		check(s.t, json.Unmarshal([]byte(shown), &group))
		for _, topic := range group.Topics {
			for _, q := range topic.Queues {
				if q.StuckMillis > 0 || q.Lag.Messages > q.Lag.InFlight {
					return false
				}
			}
		}
		return len(group.Topics) > 0
	}) {
		s.t.Fatalf("the group stays behind: %s", shown)
	}
	// It fails for the faults that other scenarios cause on the shared broker.
	findings, notices, _ := s.contrail("doctor", "--patience", "1ms", "--json")
	expectContains(s.t, "doctor's last line", notices, " in 1 broker and ")
	for finding := range strings.Lines(findings) {
		if strings.Contains(finding, `"group":"`+s.group+`"`) {
			s.t.Errorf("doctor finds %s in %s", finding, shown)
		}
	}
}

func TestDoctorFindsNothingInAGroupThatFilters(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	for _, style := range []client.Style{client.Push, client.Orderly, client.Poll} {
		t.Run(string(style), func(t *testing.T) {
			eachShared(t, libraries, 1, func(s *scene, lib library) {
				m := s.consumer(lib, client.ConsumerConfig{Style: style, Filter: "paid"})
				p := s.producer(golang)
				p.send(s.tagged("paid", "a"), s.tagged("closed", "b"))
				m.awaitOnly("a")
				s.expectHealth()
			})
		})
	}
}

func TestDoctorFindsNothingInAGroupOfSeveralClients(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	s := sharedNode(t).newScene(t, 3)
	var members []*member
	for i, filter := range []string{"paid || shipped", "shipped||paid", "paid||shipped"} {
		s.connection.Instance = uniqueName("instance")
		members = append(members, s.consumer(libraries[i], client.ConsumerConfig{Filter: filter}))
	}
	for _, m := range members {
		m.awaitShare(1)
	}
	s.producer(golang).send(s.tagged("paid", "a"), s.tagged("paid", "b"), s.tagged("shipped", "c"))
	s.expectHealth()
}

func TestDoctorFindsNothingInMoreGRPCConsumersThanQueues(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		s.createTopic(1)
		s.client(grpcclient.Push)
		s.client(grpcclient.Push)
		s.client(grpcclient.Simple) // It has not asked for anything yet.
		s.client(grpcclient.Producer).send(s.note("paid", "once"))
		s.awaitOutcome("once", "consumed seen", "acknowledged")
		s.expectHealth()
	})
}
