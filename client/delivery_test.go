package client

import (
	"maps"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/message"
)

// FuzzProperties checks that whatever passes the check arrives as it was sent.
func FuzzProperties(f *testing.F) {
	f.Add("paid", "order-7", "region", "eu", "order-7")
	f.Add("", "a\u00a0b", "KEYS", "\x01", "")
	f.Fuzz(func(t *testing.T, tag, key, name, value, shard string) {
		new(Delivery).readProperties(message.Properties(tag + key + name + value))
		m := Message{Body: []byte("x"), Tag: tag, Keys: []string{key, "other"}, Properties: map[string]string{name: value}, ShardingKey: shard}
		if _, err := m.check(); err != nil || value == "" {
			return
		}
		var d Delivery
		d.readProperties(m.appendProperties(nil, "KEY"))
		if d.UniqueKey != "KEY" || d.Tag != tag || d.ShardingKey != shard || !slices.Equal(d.Keys, m.Keys) || !maps.Equal(d.Properties, m.Properties) {
			t.Errorf("%+v arrived as %+v", m, d)
		}
	})
}

func TestNamespaceIsPlacedAsInJava(t *testing.T) {
	const blue namespace = "blue%"
	for name, wire := range map[string]string{
		"orders": "blue%orders", "%RETRY%g": "%RETRY%blue%g", "%DLQ%g": "%DLQ%blue%g", message.TraceTopic: message.TraceTopic,
	} {
		if blue.wrap(name) != wire || blue.wrap(wire) != wire || blue.unwrap(wire) != name {
			t.Errorf("%s became %s, and that %s", name, blue.wrap(name), blue.unwrap(wire))
		}
	}
}
