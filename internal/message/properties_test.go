package message

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

func asMap(p Properties) map[string]string {
	all := map[string]string{}
	for name, value := range p.All() {
		all[string(name)] = string(value)
	}
	return all
}

func TestPropertiesRoundTrip(t *testing.T) {
	texts := rapid.StringMatching(`[^\x01\x02]+`)
	rapid.Check(t, func(t *rapid.T) {
		var p Properties
		want := rapid.MapOfN(texts, texts, 1, -1).Draw(t, "properties")
		for name, value := range want {
			p = AppendProperty(p, name, value)
		}
		if !maps.Equal(asMap(p), want) || !maps.Equal(asMap(p[:len(p)-1]), want) {
			t.Fatalf("got %q from %q", asMap(p), p)
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("KEYS\x01 k1  订单 \x02UNIQ_KEY\x01FD00\x02TAGS\x01old\x02TAGS\x01TagA")
	f.Add("\x02\x01nameless\x02bare\x02TAGS\x01a\x01b\x02TAGS\x01\x02")
	f.Fuzz(func(t *testing.T, text string) {
		want := map[string]string{}
		for pair := range strings.SplitSeq(text, "\x02") {
			if name, value, _ := strings.Cut(pair, "\x01"); name != "" && value != "" {
				want[name] = value
			}
		}
		p := Properties(text)
		labels := p.Labels()
		if !maps.Equal(asMap(p), want) || string(p.Get(PropertyTags)) != want[PropertyTags] ||
			string(labels.Tag) != want[PropertyTags] || string(labels.UniqueKey) != want[PropertyUniqueKey] {
			t.Fatalf("got %q and %q, want %q", asMap(p), labels, want)
		}
		var keys []string
		for key := range labels.Keys() {
			if keys = append(keys, string(key)); !labels.HasKey(string(key)) || labels.HasKey(string(key)+" ") {
				t.Fatalf("HasKey disagrees about %q", key)
			}
		}
		if !slices.Equal(keys, strings.FieldsFunc(want[PropertyKeys], func(r rune) bool { return r == ' ' })) {
			t.Fatalf("got keys %q", keys)
		}
	})
}

func TestHashIsJavas(t *testing.T) {
	for text, want := range map[string]Hash{
		"": 0, "TagA": 2598919, "TagB": 2598920, "Aa": 2112, "BB": 2112,
		"polygenelubricants": -1 << 31, "订单": 0x8BA2*31 + 0x5355, "🚀": 0xD83D*31 + 0xDE80, "T#Aa": 2538191,
	} {
		if got := TagHash([]byte(text)); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}

// Apache's index keeps the absolute value.
func TestHashesOfApachesIndex(t *testing.T) {
	for text, want := range map[string]Hash{
		"TopicTest#order-1": 1829193424, "T#订单😀": 770612379, "orders#4462600875": 57020730, "orders#8879442745": 57020730,
	} {
		if got := Hash(0).Add([]byte(text)); max(got, -got) != want {
			t.Errorf("%q: got %d, want ±%d", text, got, want)
		}
	}
}

func FuzzHash(f *testing.F) {
	f.Add("`az{é#", "订单🚀\xff")
	f.Fuzz(func(t *testing.T, head, tail string) {
		var want, wantUpper Hash
		for _, unit := range utf16.Encode(append([]rune(head), []rune(tail)...)) {
			want = 31*want + Hash(unit)
			if 'a' <= unit && unit <= 'z' {
				unit -= 'a' - 'A'
			}
			wantUpper = 31*wantUpper + Hash(unit)
		}
		got, gotUpper := TagHash([]byte(head)).Add([]byte(tail)), Hash(0).AddUpper([]byte(head)).AddUpper([]byte(tail))
		if got != want || gotUpper != wantUpper {
			t.Fatalf("got %d and %d, want %d and %d", got, gotUpper, want, wantUpper)
		}
	})
}

func TestNames(t *testing.T) {
	longestGroup := strings.Repeat("g", MaxGroupLength)
	for _, err := range []error{CheckTopic("aZ09%_-|"), CheckGroup(longestGroup), CheckTopic(RetryPrefix + longestGroup)} {
		if err != nil {
			t.Error(err)
		}
	}
	for cause, err := range map[string]error{
		"empty": CheckTopic(""), "'.'": CheckTopic("../x"), "' '": CheckGroup("a b"), "'订'": CheckTopic("订单"),
		"to 127": CheckTopic(strings.Repeat("t", 128)), "to 120": CheckGroup(longestGroup + "g"),
	} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}
