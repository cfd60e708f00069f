package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestRoles(t *testing.T) {
	for text, want := range map[string]string{
		"brokerRole=ASYNC_MASTER\nbrokerId=0":                "ASYNC_MASTER 0 <nil>",
		"\uFEFFbrokerId = 0 \r\nBrokerRole=sync_master \r\n": "SYNC_MASTER 0 <nil>",
		"brokerId=2\nbrokerRole=SLAVE":                       "SLAVE 2 <nil>",
		"brokerRole=SLAVE":                                   "SLAVE 1 <nil>",
		"brokerRole=SLAVE\nbrokerId=0":                       "give a SLAVE 1 or more",
		"brokerRole=SLAVE\nbrokerId=-1":                      "a whole number",
		"brokerRole=SYNC_MASTER\nbrokerId=1":                 "set brokerRole=SLAVE too",
		"brokerRole=SLAVE\nreplicaPeers=a,b":                 "leave out either",
	} {
		s, _, err := Load(write(t, text), nil)
		if got := fmt.Sprint(s.Role, " ", s.Role.Slave, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
