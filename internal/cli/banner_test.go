package cli

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
)

func TestSuggestionNamesTheServerOnlyWhenItMust(t *testing.T) {
	at := netip.MustParseAddrPort
	broker := at("127.0.0.1:10911")
	for _, test := range []struct {
		banner    banner
		env, want string
	}{
		{banner{nameServer: at(defaultNameServer), broker: broker}, "", "find order-1042"},
		{banner{nameServer: at("0.0.0.0:9876"), broker: broker}, "", "find order-1042"},
		{banner{nameServer: at(defaultNameServer), broker: broker}, "other:1", "find order-1042 -n 127.0.0.1:9876"},
		{banner{nameServer: at("[::1]:9876"), broker: broker}, "", "find order-1042 -n '[::1]:9876'"},
		{banner{settings: config.Settings{NameServers: []string{"a:1", "b:2"}}, broker: broker}, "", "find order-1042 -n a:1,b:2"},
		{banner{nameServer: at("127.0.0.1:9881"), portOffset: 5}, "", "serve --role broker -n 127.0.0.1:9881 --port-offset 5"},
	} {
		t.Setenv(nameServerVariable, test.env)
		if got := test.banner.text("contrail"); !strings.HasSuffix(got, "contrail "+test.want+"\n") {
			t.Errorf("want %q at the end of:\n%s", test.want, got)
		}
	}
}
