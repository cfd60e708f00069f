// Package contrailtest runs a real Contrail broker, with its name server, inside a test.
//
//	server := contrailtest.Start(t)
//	producer, err := client.NewProducer(client.NameServers(server.NameServer()))
//
// It listens on free ports of the loopback address, so tests can run in parallel, and it serves
// any RocketMQ client. Its settings are those of `contrail serve`, but it has smaller files, never
// waits for an fsync, and takes sends however full the disk is.
package contrailtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/secure"
	"github.com/contrailmq/contrail/internal/server"
)

// An Option changes a server.
type Option struct{ apply func(*options) }

type options struct {
	sets  []string
	admin remoting.Credentials
	log   *slog.Logger
}

// Set gives a setting by its name in broker.conf, such as Set("messageDelayLevel", "10ms") for
// quick retries. An unknown name is an error. The ports and the data directory cannot be set.
func Set(key, value string) Option {
	return Option{func(o *options) { o.sets = append(o.sets, key+"="+value) }}
}

// Account creates an administrator, and so makes the broker refuse requests that are not signed.
func Account(accessKey, secretKey string) Option {
	return Option{func(o *options) { o.admin = remoting.Credentials{AccessKey: accessKey, SecretKey: secretKey} }}
}

// Logger receives the server's log. By default [Start] writes warnings and errors to the test's
// output, and [New] to standard error.
func Logger(log *slog.Logger) Option { return Option{func(o *options) { o.log = log }} }

// Server is a running broker and name server. It is safe for concurrent use.
type Server struct {
	server *server.Server
	admin  *link.Client
	close  func() error
}

// Start returns a server that clients can use at once, and that is closed when the test ends. If it
// cannot start, the test fails.
func Start(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s, err := New(append([]Option{Logger(warningsTo(t.Output()))}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("contrailtest: %v", err)
		}
	})
	return s
}

func warningsTo(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// New is [Start] without a test, as for TestMain. The caller closes the server.
func New(opts ...Option) (*Server, error) {
	o := options{sets: []string{"maxHashSlotNum=65536", "mappedFileSizeCommitLog=64MiB", "diskSpaceWarningLevelRatio=100"}}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	s, err := o.start()
	if err != nil {
		return nil, fmt.Errorf("contrailtest: %w", err)
	}
	return s, nil
}

func (o *options) start() (*Server, error) {
	settings, warnings, err := config.Load("", o.sets)
	for _, warning := range warnings {
		err = errors.Join(err, errors.New(strings.Replace(warning, " is ignored", "", 1)))
	}
	if err != nil {
		return nil, err
	}
	if settings.DataDir, err = os.MkdirTemp("", "contrailtest-"); err != nil {
		return nil, err
	}
	s := new(Server)
	s.server, err = server.Start(server.Config{
		Settings: settings, FreePorts: true, FS: unsyncedFS{disk.OS()}, Log: cmp.Or(o.log, warningsTo(os.Stderr)),
		AdminKey: o.admin.AccessKey, AdminSecret: control.Secret(o.admin.SecretKey),
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(settings.DataDir))
	}
	dialer := remoting.Dialer{Credentials: o.admin}
	if settings.TLS.Mode == secure.Enforcing {
		dialer.TLS = &tls.Config{InsecureSkipVerify: true} // The peer is this process.
	}
	s.admin, _ = link.New(link.Config{NameServers: []string{s.NameServer()}, Dialer: dialer}) // It fails only without an address.
	s.close = sync.OnceValue(func() error {
		s.admin.Close()
		return errors.Join(s.server.Close(), os.RemoveAll(settings.DataDir))
	})
	return s, nil
}

// NameServer returns the "host:port" to give to clients.
func (s *Server) NameServer() string { return s.server.NameServerAddr().String() }

// GRPCEndpoint returns the "host:port" to give to RocketMQ 5's gRPC clients.
func (s *Server) GRPCEndpoint() string { return s.server.GRPCAddr().String() }

// CreateTopic creates a topic, or changes its number of queues. Without it, a first send creates
// the topic with 4.
func (s *Server) CreateTopic(name string, queues int) error {
	fields := remoting.Fields{}.With("topic", name).With("defaultTopic", message.TemplateTopic).
		WithInt("readQueueNums", int64(queues)).WithInt("writeQueueNums", int64(queues)).
		WithInt("perm", protocol.PermRead|protocol.PermWrite).With("topicFilterType", "SINGLE_TAG").With("order", "false")
	broker := link.Broker{Addr: s.server.BrokerAddr().String()}
	if _, err := s.admin.Call(context.Background(), broker, remoting.NewRequest(protocol.UpdateTopic, fields, nil)); err != nil {
		return fmt.Errorf("contrailtest: create the topic %s: %w", name, err)
	}
	return nil
}

// Close stops the server and deletes its data. It may be called more than once.
func (s *Server) Close() error { return s.close() }
