package secure_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/secure"
	"github.com/contrailmq/contrail/internal/secure/securetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve echoes a greeting on each connection, and returns its address.
func serve(t *testing.T, cfg secure.Config, protocols ...string) string {
	t.Helper()
	s, err := secure.NewServer(cfg, slog.New(slog.NewTextHandler(t.Output(), nil)))
	must(t, err)
	raw, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := s.Listener(raw, protocols...)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.CopyN(conn, conn, int64(len(greeting)))
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		must(t, l.Close())
		serving.Wait()
	})
	return l.Addr().String()
}

const greeting = "hello"

// greet speaks plain text if cfg is nil.
func greet(addr string, cfg *tls.Config) error {
	dial := new(net.Dialer).Dial
	if cfg != nil {
		dial = (&tls.Dialer{Config: cfg}).Dial
	}
	conn, err := dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, greeting); err != nil {
		return err
	}
	if echo, err := io.ReadAll(conn); string(echo) != greeting {
		return fmt.Errorf("the echo is %q: %w", echo, err)
	}
	return nil
}

func client(t *testing.T, f secure.Files) *tls.Config {
	t.Helper()
	cfg, err := f.Client(f.Trust != "")
	must(t, err)
	return cfg
}

func TestModes(t *testing.T) {
	for mode, want := range map[secure.Mode][2]bool{secure.Permissive: {true, true}, secure.Enforcing: {false, true}, secure.Disabled: {true, false}} {
		addr := serve(t, secure.Config{Mode: mode})
		if plain, secured := greet(addr, nil), greet(addr, client(t, secure.Files{})); [2]bool{plain == nil, secured == nil} != want {
			t.Errorf("mode %d: plain text gives %v, and TLS %v", mode, plain, secured)
		}
	}
}

func TestASilentPeerDelaysNobodyAndNoClose(t *testing.T) {
	var silent []net.Conn
	t.Cleanup(func() { // After the listener has closed.
		for _, conn := range silent {
			if _, err := conn.Read(make([]byte, 1)); err == nil {
				t.Error("a silent peer was served")
			}
			_ = conn.Close()
		}
	})
	addr := serve(t, secure.Config{})
	for _, start := range []string{"", "\x16"} {
		conn, err := net.Dial("tcp", addr)
		must(t, err)
		_, err = io.WriteString(conn, start)
		must(t, err)
		silent = append(silent, conn)
	}
	must(t, greet(addr, nil))
}

func TestProtocolsAreOffered(t *testing.T) {
	cfg := client(t, secure.Files{})
	cfg.NextProtos = []string{"h2"}
	conn, err := tls.Dial("tcp", serve(t, secure.Config{}, "h2"), cfg)
	must(t, err)
	defer conn.Close()
	if got := conn.ConnectionState().NegotiatedProtocol; got != "h2" {
		t.Errorf("the protocol is %q", got)
	}
}

func TestVersionsAreHonoured(t *testing.T) {
	old := client(t, secure.Files{})
	old.MaxVersion = tls.VersionTLS12
	must(t, greet(serve(t, secure.Config{}), old))
	if greet(serve(t, secure.Config{MinVersion: tls.VersionTLS13}), old) == nil {
		t.Error("TLS 1.2 was taken")
	}
}

func TestClientCertificates(t *testing.T) {
	own, stranger := securetest.Issue(t, t.TempDir()), securetest.Issue(t, t.TempDir())
	stranger.Trust = own.Trust
	for auth, anonymous := range map[tls.ClientAuthType]bool{tls.VerifyClientCertIfGiven: true, tls.RequireAndVerifyClientCert: false} {
		addr := serve(t, secure.Config{Mode: secure.Enforcing, Files: own, ClientAuth: auth})
		must(t, greet(addr, client(t, own)))
		if greet(addr, client(t, stranger)) == nil {
			t.Errorf("%v takes another authority's certificate", auth)
		}
		if err := greet(addr, client(t, secure.Files{Trust: own.Trust})); (err == nil) != anonymous {
			t.Errorf("%v without a certificate: %v", auth, err)
		}
	}
}

func TestCertificatesAreReloadedOnceTheyFit(t *testing.T) {
	files, next := securetest.Issue(t, t.TempDir()), securetest.Issue(t, t.TempDir())
	trustsFirst, trustsNext := client(t, secure.Files{Trust: files.Trust}), client(t, secure.Files{Trust: next.Trust})
	addr := serve(t, secure.Config{Files: secure.Files{Cert: files.Cert, Key: files.Key}})
	must(t, os.Rename(next.Cert, files.Cert))
	must(t, greet(addr, trustsFirst))
	must(t, os.Rename(next.Key, files.Key))
	must(t, greet(addr, trustsNext))
	if greet(addr, trustsFirst) == nil {
		t.Error("the first certificate is still shown")
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	files, other := securetest.Issue(t, t.TempDir()), securetest.Issue(t, t.TempDir())
	text, err := os.ReadFile(files.Cert)
	must(t, err)
	must(t, os.WriteFile(files.Cert, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
	must(t, greet(serve(t, secure.Config{Files: files}), client(t, files)))

	must(t, os.WriteFile(other.Cert, []byte("-----BEGIN ENCRYPTED PRIVATE KEY-----"), 0o600))
	for want, f := range map[string]secure.Files{
		"not a certificate and its key": {Cert: files.Cert, Key: other.Key},
		"has a password":                {Cert: files.Cert, Key: other.Cert},
		"holds no certificate":          {Trust: files.Key},
		"cannot read":                   {Trust: files.Key + ".absent"},
	} {
		if _, err := secure.NewServer(secure.Config{Files: f}, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
