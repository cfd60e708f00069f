package control_test

import (
	"crypto/sha256"
	"net/netip"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

func init() {
	id := control.SendID{Topic: 300, Key: []byte("7F0000010001"), Digest: sha256.Sum256([]byte("paid"))}
	v4, v6 := netip.MustParseAddrPort("127.0.0.1:10911"), netip.MustParseAddrPort("[::1]:50000")
	samples = append(samples, &control.Receipts{
		{SendID: id, WindowMillis: 600_000, Receipt: control.Receipt{
			Placement: message.Placement{Position: 900, QueueOffset: 7, StoreMillis: 1_700_000_000_000, StoreHost: v4}, QueueID: 3,
		}},
		{SendID: id, WindowMillis: 1000, Receipt: control.Receipt{
			Placement: message.Placement{Position: 1 << 40, QueueOffset: message.NotQueued, StoreMillis: 1_700_000_000_000, StoreHost: v6}, DueMillis: 1_700_000_006_000,
		}},
	}, &control.Repeats{{First: 900, From: v4}, {First: 1 << 40, From: v6}})
}
