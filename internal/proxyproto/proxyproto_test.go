package proxyproto

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
)

const (
	fromV4 = signature + "\x21\x11\x00\x0f" + "\x0a\x01\x02\x03" + "\x0a\x00\x00\x0a" + "\x11\xd7\x2a\x9f" + "\x04\x00\x00"
	check  = signature + "\x20\x00\x00\x00"
)

var fromV6 = signature + "\x21\x21\x00\x24" + "\xfd" + strings.Repeat("\x00", 14) + "\x07" + strings.Repeat("\x00", 16) + "\x00\x09\x2a\x9f"

func TestOnlyATrustedPeerStatesAnAddress(t *testing.T) {
	for name, c := range map[string]struct{ trusted, sent, from, read string }{
		"IPv4":           {"127.0.0.0/8", fromV4 + "hi", "10.1.2.3:4567", "hi"},
		"no header":      {"127.0.0.0/8", "hi", "127.0.0.1:", "hi"},
		"a health check": {"127.0.0.0/8", check + "hi", "127.0.0.1:", "hi"},
		"a stranger":     {"10.0.0.0/8", fromV4 + "hi", "127.0.0.1:", fromV4 + "hi"},
		"too short":      {"127.0.0.0/8", signature + "\x21\x11\x00\x01x" + "hi", "127.0.0.1:", ""},
		"not admitted":   {"127.0.0.0/8", fromV6 + "hi", "[fd00::7]:9", ""},
	} {
		t.Run(name, func(t *testing.T) {
			inner, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			l := Listener(inner, []netip.Prefix{netip.MustParsePrefix(c.trusted)}, func(_ net.Conn, from netip.Addr) bool { return from.Is4() }, slog.New(slog.DiscardHandler))
			defer l.Close()
			out, err := net.Dial("tcp", l.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			in, err := l.Accept() // Before a byte has come.
			if err != nil {
				t.Fatal(err)
			}
			defer in.Close()
			_, _ = io.WriteString(out, c.sent)
			_ = out.Close()
			from := in.RemoteAddr().String()
			if read, _ := io.ReadAll(in); !strings.HasPrefix(from, c.from) || string(read) != c.read {
				t.Errorf("read %q from %s", read, from)
			}
		})
	}
}

func FuzzHeader(f *testing.F) {
	for _, seed := range []string{fromV4, fromV6, check, "hi"} {
		f.Add([]byte(seed + "rest"))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		_, unread, err := readHeader(r)
		taken := len(input) - r.Len() - len(unread)
		if err == nil && taken != 0 && taken != 16+int(input[14])<<8+int(input[15]) {
			t.Errorf("took %d bytes of %q", taken, input)
		}
	})
}
