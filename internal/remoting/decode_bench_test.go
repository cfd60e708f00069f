package remoting

import "testing"

// BenchmarkSendHeader decodes a header as the Java client writes it for a send.
func BenchmarkSendHeader(b *testing.B) {
	const header = `{"code":310,"extFields":{"a":"producers","b":"orders","c":"TBW102","d":"4","e":"3","f":"0","g":"1767225600000","h":"0",` +
		`"i":"KEYS\u0001order-20260101-000123\u0002UNIQ_KEY\u00017F00000118B4AAC25E2D9A3F7A0C0000\u0002WAIT\u0001true\u0002TAGS\u0001paid\u0002",` +
		`"j":"0","k":"false","m":"false","n":"broker-a"},"flag":0,"language":"JAVA","opaque":1000000123,"serializeTypeCurrentRPC":"JSON","version":513}`
	var c Command
	data := make([]byte, len(header))
	for b.Loop() {
		copy(data, header) // It is unescaped in place.
		c.Fields = c.Fields[:0]
		if err := c.decodeJSON(data); err != nil || len(c.Fields) != 13 {
			b.Fatal(err, len(c.Fields))
		}
	}
}
