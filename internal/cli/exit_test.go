package cli

import (
	"crypto/x509"
	"net"
	"strings"
	"testing"
)

func TestOnlyAnUnknownAuthorityIsMendedByNamingIt(t *testing.T) {
	other := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(10, 0, 0, 1)}}
	for err, want := range map[error]string{
		x509.UnknownAuthorityError{}: "--tls-ca",
		x509.HostnameError{Certificate: &x509.Certificate{}, Host: "10.0.0.2"}: "must name the address",
		x509.HostnameError{Certificate: &x509.Certificate{}, Host: "mq1"}:      "must name the address",
		x509.HostnameError{Certificate: other, Host: "10.0.0.2"}:               "must name the address",
		x509.CertificateInvalidError{Reason: x509.Expired}:                     "has expired",
	} {
		if got := explain(err); !strings.Contains(got, want) || want != "--tls-ca" && strings.Contains(got, "--tls-ca") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
