package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestSettingsForABalancer(t *testing.T) {
	for sets, want := range map[string]string{
		"stableAddress=MQ.example":                           "mq.example:10911 mq.example:8081 [] 5s",
		"stableAddress=[fd00::1]:99 stopDelaySeconds=0":      "[fd00::1]:99 [fd00::1]:8081 [] 0s",
		"stableAddress=10.0.0.1 stableGrpcAddress=other:443": "10.0.0.1:10911 other:443",
		"balancerAddresses=10.0.0.1;fd00::/8":                "[10.0.0.1/32 fd00::/8] 35s",
		"stableAddress=0.0.0.0":                              "clients cannot connect",
		"stableAddress=a:1,b:2":                              "use one host",
		"stableGrpcAddress=a":                                "set stableAddress too",
		"balancerAddresses=lb":                               "not an IP address or a network",
		"stopDelaySeconds=-1":                                "use auto",
	} {
		s, _, err := Load("", strings.Fields(sets))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln(s.StableAddr, s.StableGRPC(), s.Balancers, s.StopDelay())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", sets, got, want)
		}
	}
}
