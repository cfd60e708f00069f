package namesrv

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// FuzzRequests reaches the readers of fields behind each request. Whatever was registered, every
// refusal has a reason, and the routes of another broker stay readable.
func FuzzRequests(f *testing.F) {
	codes := slices.Sorted(maps.Keys(handlers))
	const header = "clusterName=east&cluster=east&brokerName=b&brokerId=0&brokerAddr=b:1&memberAddr=b:2&stableAddr=b:1&grpcAddr=b:3&" +
		"haServerAddr=b:4&enableActingMaster=true&forwards=true&heartbeatTimeoutMillis=9&topic=T&namespace=n&key=k&value=v"
	register := byte(slices.Index(codes, protocol.RegisterBroker))
	for i := range codes {
		f.Add([]byte{register, byte(i)}, header, plainBody(protocol.DataVersion{Counter: 1}, topic("T", 4)))
	}
	f.Fuzz(func(t *testing.T, picks []byte, header string, body []byte) {
		withNameServer(t, func(t *testing.T, ns *nameServer) {
			other, p := ns.dial(), ns.dial()
			defer other.close()
			defer p.close()
			other.call(registerRequest(brokerA(), "T"))
			var fields remoting.Fields
			for _, pair := range strings.SplitN(header, "&", 100) {
				name, value, _ := strings.Cut(pair, "=")
				fields = fields.With(name, value)
			}
			for _, pick := range picks[:min(len(picks), 32)] {
				var resp remoting.Command
				code := codes[int(pick)%len(codes)]
				_, err := p.conn.Write(remoting.NewRequest(code, fields, body).AppendTo(nil))
				if err == nil {
					err = p.reader.Read(&resp)
				}
				if err != nil || resp.Code != protocol.Success && resp.Remark == "" {
					t.Fatalf("request %d got the code %d without a reason, or %v", code, resp.Code, err)
				}
			}
			if info := other.call(remoting.NewRequest(protocol.GetClusterInfo, nil, nil)); !json.Valid(info.Body) {
				t.Errorf("the cluster is described as %q", info.Body)
			}
		})
	})
}
