package message

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sample() (Message, Placement) {
	m := Message{
		Topic: "T", QueueID: 3, Flag: -1, SysFlag: FlagBornHostV6 | FlagStoreHostV6 | 8, BornMillis: 0x1122,
		BornHost: netip.MustParseAddrPort("192.168.0.2:50000"), ReconsumeCount: 2,
		Body: []byte("123456789"), Properties: AppendProperty(nil, "a", "b"),
	}
	return m, Placement{Position: 256, QueueOffset: 7, StoreMillis: 0x3344, StoreHost: netip.MustParseAddrPort("10.0.0.1:10911")}
}

func sampleRecord() []byte {
	m, at := sample()
	return AppendRecord(nil, &m, &at)
}

// The sample's IPv6 bits are wrong, and must not be kept: both clients size the hosts by them.
func TestRecordLayout(t *testing.T) {
	want := "00000069 daa320a7 4bf43926 00000003 ffffffff 0000000000000007 0000000000000100 00000008 " +
		"0000000000001122 c0a80002 0000c350 0000000000003344 0a000001 00002a9f 00000002 0000000000000000 " +
		"00000009 313233343536373839 01 54 0004 61016202"
	if got := hex.EncodeToString(sampleRecord()); got != strings.ReplaceAll(want, " ", "") {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func hosts() *rapid.Generator[netip.AddrPort] {
	return rapid.Custom(func(t *rapid.T) netip.AddrPort {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		addr, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
		return netip.AddrPortFrom(addr, rapid.Uint16().Draw(t, "port"))
	})
}

func anyBytes() *rapid.Generator[[]byte] { return rapid.SliceOf(rapid.Byte()) }

// unpack calls every accessor.
func unpack(r Record) (Message, Placement) {
	m := Message{
		string(r.Topic()), r.QueueID(), r.Flag(), r.SysFlag() &^ (FlagBornHostV6 | FlagStoreHostV6),
		r.BornMillis(), r.BornHost(), r.ReconsumeCount(), r.Copy("").Prepared, r.Body(), r.Properties(),
	}
	return m, Placement{r.OffsetID().Position, r.QueueOffset(), r.StoreMillis(), r.OffsetID().Host}
}

func TestRecordsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want, got []string
		for range rapid.IntRange(0, 4).Draw(t, "count") {
			m := Message{
				Topic:   rapid.StringN(1, -1, MaxTopicLength).Draw(t, "topic"),
				QueueID: rapid.Int32().Draw(t, "queue"), Flag: rapid.Int32().Draw(t, "flag"),
				SysFlag:    SysFlag(rapid.Int32().Draw(t, "sysFlag")),
				BornMillis: rapid.Int64().Draw(t, "born"), BornHost: hosts().Draw(t, "bornHost"),
				ReconsumeCount: rapid.Int32().Draw(t, "reconsumed"),
				Body:           anyBytes().Draw(t, "body"), Properties: anyBytes().Draw(t, "properties"),
			}
			at := Placement{
				Position(rapid.Int64().Draw(t, "position")), QueueOffset(rapid.Int64().Draw(t, "offset")),
				rapid.Int64().Draw(t, "stored"), hosts().Draw(t, "storeHost"),
			}
			stream = AppendRecord(stream, &m, &at)
			m.SysFlag &^= FlagBornHostV6 | FlagStoreHostV6
			want = append(want, fmt.Sprint(m, at))
		}
		for r, err := range Records(stream) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, fmt.Sprint(unpack(r)))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q\nwant %q", got, want)
		}
	})
}

func TestRecordAtTheLimits(t *testing.T) {
	m, at := sample()
	m.Topic, m.Properties = strings.Repeat("t", MaxTopicLength), make(Properties, MaxPropertiesLength)
	r, err := ParseRecord(AppendRecord(nil, &m, &at))
	if err != nil || string(r.Topic()) != m.Topic || len(r.Properties()) != MaxPropertiesLength {
		t.Errorf("got %v", err)
	}
}

func TestDamagedRecordsAreRefused(t *testing.T) {
	whole := sampleRecord()
	for size := range whole {
		if _, err := ParseRecord(whole[:size]); !errors.Is(err, ErrNotRecord) {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
	for name, at := range map[string]int{"sign": 0, "size": 3, "magic": 7, "body": 84, "topic": 97, "properties": 100} {
		damaged := slices.Concat(whole, make([]byte, 300))
		damaged[at] ^= 0x80
		var errs []error
		for _, err := range Records(slices.Concat(whole, damaged)) {
			errs = append(errs, err)
		}
		if !slices.Equal(errs, []error{nil, ErrNotRecord}) {
			t.Errorf("%s: got %v", name, errs)
		}
	}
}

func FuzzParseRecord(f *testing.F) {
	m, at := sample()
	f.Add(sampleRecord())
	m.BornHost, at.StoreHost = netip.MustParseAddrPort("[::1]:1"), netip.MustParseAddrPort("[fd00::2]:2")
	f.Add(AppendRecord(nil, &m, &at))
	f.Fuzz(func(t *testing.T, b []byte) {
		r, err := ParseRecord(b)
		if err != nil {
			return
		}
		m, at := unpack(r)
		again, err := ParseRecord(AppendRecord(nil, &m, &at))
		if err != nil || !bytes.HasPrefix(b, r.Bytes()) || len(again.Bytes()) != len(r.Bytes()) || fmt.Sprint(unpack(again)) != fmt.Sprint(m, at) {
			t.Fatalf("%v at %v did not come back: %v", m, at, err)
		}
	})
}

func TestBatchLayout(t *testing.T) {
	want := "0000001b 00000000 00000000 00000005 00000002 6869 0003 610162"
	got := hex.EncodeToString(BatchEntry{5, []byte("hi"), Properties("a\x01b")}.AppendTo(nil))
	if got != strings.ReplaceAll(want, " ", "") {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestBatchRoundTrip(t *testing.T) {
	entries := rapid.Custom(func(t *rapid.T) BatchEntry {
		return BatchEntry{rapid.Int32().Draw(t, "flag"), anyBytes().Draw(t, "body"), anyBytes().Draw(t, "properties")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var batch []byte
		all := rapid.SliceOf(entries).Draw(t, "entries")
		for _, e := range all {
			batch = e.AppendTo(batch)
		}
		for _, want := range all {
			got, rest, err := CutBatchEntry(batch)
			if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
			if _, _, err := CutBatchEntry(batch[:len(batch)-len(rest)-1]); err == nil {
				t.Fatal("an entry without its last byte was read")
			}
			// Stamping an entry must leave the next one whole.
			AppendProperty(got.Properties, PropertyUniqueKey, "0123456789")
			batch = rest
		}
	})
}

func FuzzCutBatchEntry(f *testing.F) {
	f.Add(slices.Repeat(BatchEntry{5, []byte("hi"), Properties("a\x01b")}.AppendTo(nil), 2))
	f.Add(bytes.Repeat([]byte{math.MaxUint8}, 30))
	f.Fuzz(func(t *testing.T, batch []byte) {
		// The first three words are not read.
		if e, rest, err := CutBatchEntry(batch); err == nil && !bytes.Equal(append(e.AppendTo(nil), rest...)[12:], batch[12:]) {
			t.Fatalf("got %v and %x", e, rest)
		}
	})
}
