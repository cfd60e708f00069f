package protocol_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

const javaClusterInfo = `{"brokerAddrTable":{"b":{"brokerAddrs":{0:"127.0.0.1:10911",1:"[::1]:10921"},` +
	`"brokerName":"b","cluster":"c","enableActingMaster":false}},"clusterAddrTable":{"c":["b"]}}`

func TestUnmarshalReadsJavaClusterInfo(t *testing.T) {
	var got protocol.ClusterInfo
	if err := protocol.Unmarshal([]byte(javaClusterInfo), &got); err != nil {
		t.Fatal(err)
	}
	want := protocol.ClusterInfo{
		BrokerAddrTable: map[string]protocol.BrokerData{"b": {
			Cluster: "c", BrokerName: "b", BrokerAddrs: map[int64]string{0: "127.0.0.1:10911", 1: "[::1]:10921"},
		}},
		ClusterAddrTable: map[string][]string{"c": {"b"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUnmarshalQuotesOnlyKeys(t *testing.T) {
	for java, standard := range map[string]string{
		"{ -1 :\n2,\t30\n: [4,-5]}": `{"-1":2,"30":[4,-5]}`,
		`{1:"{2:3}"}`:               `{"1":"{2:3}"}`,
		`{1:"\"4:",2:"\\",3:{4:5}}`: `{"1":"\"4:","2":"\\","3":{"4":5}}`,
		`{1.5:2}`:                   "",
		`{-:2}`:                     "",
		`[1:2]`:                     "",
		`{1:"\`:                     "",
	} {
		var v any
		err := protocol.Unmarshal([]byte(java), &v)
		if standard == "" {
			if err == nil {
				t.Errorf("%s was read as %v", java, v)
			}
			continue
		}
		if got, _ := json.Marshal(v); err != nil || string(got) != standard {
			t.Errorf("%s was read as %s, %v; want %s", java, got, err, standard)
		}
	}
}

// Whatever encoding/json reads, Unmarshal reads alike, and it never changes its input.
func FuzzUnmarshal(f *testing.F) {
	f.Add([]byte(javaClusterInfo))
	f.Add([]byte(`{"a\"1:":[-1,2e3,"4:"],"5" : 6}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		var got, want any
		err := protocol.Unmarshal(data, &got)
		if !bytes.Equal(data, before) {
			t.Fatalf("the input became %q", data)
		}
		if json.Unmarshal(data, &want) == nil && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}
