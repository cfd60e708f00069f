// Package secure is TLS for every listener and dialer: TLS and plain text on one port, and
// certificates that are replaced without a restart.
package secure

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Mode says what a port takes.
type Mode uint8

// The modes.
const (
	// Permissive takes both TLS and plain text.
	Permissive Mode = iota
	Enforcing
	Disabled
)

// Files are the paths of PEM files. Each may be empty.
type Files struct {
	// Cert and Key are one's own, and Trust has the authorities of the other side's certificate.
	Cert, Key, Trust string
}

// Config describes the servers' side.
type Config struct {
	Mode Mode
	// Without a certificate, a self-signed one is made for the first client that asks.
	Files
	ClientAuth tls.ClientAuthType
	// MinVersion and MaxVersion are 0 for the library's defaults.
	MinVersion, MaxVersion uint16
}

// Server holds the certificates of a process's listeners. It is safe for concurrent use.
type Server struct {
	cfg        Config
	log        *slog.Logger
	selfSigned func() (tls.Certificate, error)

	mu struct {
		sync.Mutex
		read     pemTexts // what the files last held, good or not
		identity identity // the last good one
		warned   time.Time
		refused  int64
	}
}

// NewServer fails if the files cannot be used.
func NewServer(cfg Config, log *slog.Logger) (s *Server, err error) {
	s = &Server{cfg: cfg, log: log, selfSigned: sync.OnceValues(selfSign)}
	if cfg.Mode != Disabled {
		if s.mu.read, err = cfg.read(); err == nil {
			s.mu.identity, err = cfg.parse(s.mu.read)
		}
	}
	return s, err
}

// config reads the files for each handshake, which costs little beside it, and misses no change
// however it was made. Files that do not fit together, as in the middle of one, leave the last
// good ones in use.
func (s *Server) config(protocols []string) (*tls.Config, error) {
	s.mu.Lock()
	if texts, err := s.cfg.read(); !slices.EqualFunc(texts[:], s.mu.read[:], bytes.Equal) {
		s.mu.read = texts
		id, parseErr := s.cfg.parse(texts)
		if err == nil && parseErr == nil {
			s.mu.identity = id
			s.log.Info("reloaded the TLS certificates")
		} else {
			s.log.Warn("the TLS files have changed and cannot be used; keeping the last good ones", "error", errors.Join(err, parseErr))
		}
	}
	id := s.mu.identity
	s.mu.Unlock()
	if len(id.own) == 0 {
		cert, err := s.selfSigned()
		if err != nil {
			return nil, err
		}
		id.own = []tls.Certificate{cert}
	}
	return &tls.Config{
		Certificates: id.own, ClientCAs: id.trusted, ClientAuth: s.cfg.ClientAuth, NextProtos: protocols,
		MinVersion: s.cfg.MinVersion, MaxVersion: s.cfg.MaxVersion,
		SessionTicketsDisabled: true, // A resumed session would outlive a change of trust.
	}, nil
}

// Refused counts the connections that were closed for a failed handshake, or for having none.
func (s *Server) Refused() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mu.refused
}

// warn counts a peer that was turned away, and logs at most one a minute.
func (s *Server) warn(peer any, reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.refused++; time.Since(s.mu.warned) >= time.Minute {
		s.mu.warned = time.Now()
		s.log.Warn("closing a connection over TLS trouble; others within a minute are not logged", "peer", peer, "reason", reason)
	}
}

func selfSign() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Contrail, self-signed"}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
