package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

// An Option is a setting for a constructor, which reports together all that are invalid or are not
// meant for it. Unless an option says otherwise, the last of its kind counts.
type Option struct {
	name  string
	roles role
	apply func(*settings) error
}

// role is a set of the kinds of client.
type role uint8

const (
	producerRole role = 1 << iota
	pushRole
	pullRole
	adminRole

	consumerRoles = pushRole | pullRole
	everyRole     = producerRole | consumerRoles | adminRole
)

func (r role) String() string {
	return map[role]string{producerRole: "a Producer", pushRole: "a PushConsumer", pullRole: "a PullConsumer", adminRole: "an Admin"}[r]
}

// settings are the options, applied.
type settings struct {
	nameServers  []string
	dialer       remoting.Dialer
	namespace    namespace
	instance     string
	routeRefresh time.Duration
	log          *slog.Logger
	hooks        []Hooks
	traces       bool

	producer producerSettings
	consumer consumerSettings
}

func newSettings(r role, options []Option) (*settings, error) {
	s := &settings{routeRefresh: 30 * time.Second, log: slog.Default(), producer: defaultProducerSettings(), consumer: defaultConsumerSettings()}
	var problems []error
	addressed := false
	for _, o := range options {
		addressed = addressed || o.name == nameServersOption
		if o.apply == nil {
			continue
		}
		if o.roles&r == 0 {
			problems = append(problems, fmt.Errorf("%s is not an option of %v", o.name, r))
		} else if err := o.apply(s); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", o.name, err))
		}
	}
	if !addressed {
		problems = append(problems, errors.New(`no name server is given; add the option NameServers("host:9876")`))
	}
	return s, invalid(errors.Join(problems...))
}

// setPositive stores a value that has to be above zero.
func setPositive[N int | time.Duration](field *N, value N) error {
	if *field = value; value <= 0 {
		return fmt.Errorf("%v is not above zero", value)
	}
	return nil
}

const nameServersOption = "NameServers"

// NameServers gives the cluster's name servers, each as "host:port", and is required. An argument
// may hold several, separated as in NAMESRV_ADDR. A host name is resolved at each connection.
func NameServers(addrs ...string) Option {
	list := strings.Join(addrs, ";")
	return Option{nameServersOption, everyRole, func(s *settings) (err error) {
		s.nameServers, err = link.ParseNameServers(list)
		return err
	}}
}

// Credentials sign every request with an account's keys.
func Credentials(accessKey, secretKey string) Option {
	return Option{"Credentials", everyRole, func(s *settings) error {
		if accessKey == "" || secretKey == "" {
			return errors.New("the access key or the secret key is empty; give both, or leave the option out")
		}
		s.dialer.Credentials = remoting.Credentials{AccessKey: accessKey, SecretKey: secretKey}
		return nil
	}}
}

// TLS encrypts the connections to name servers and brokers. A nil config trusts the system's
// authorities. Brokers are dialled at the address that they advertise, so their certificates have
// to name it, unless the config sets ServerName.
func TLS(config *tls.Config) Option {
	return Option{"TLS", everyRole, func(s *settings) error {
		s.dialer.TLS = cmp.Or(config.Clone(), new(tls.Config))
		return nil
	}}
}

// Namespace puts "name%" before topics and groups on the wire, as the official clients do. The
// application uses and sees names without it.
func Namespace(name string) Option {
	return Option{"Namespace", everyRole, func(s *settings) error {
		if message.CheckTopic(name) != nil || strings.Contains(name, "%") {
			return fmt.Errorf("%.60q is not a name of the characters A-Z a-z 0-9 _ - |", name)
		}
		s.namespace = namespace(name + "%")
		return nil
	}}
}

// Instance names the client to operators: its id is "host@name#random", and by default the name is
// the process id. The random part keeps containers apart that agree in all else. Broadcasting
// consumers that share a directory each need a name of their own.
func Instance(name string) Option {
	const limit = 64
	return Option{"Instance", everyRole, func(s *settings) error {
		if name == "" || len(name) > limit || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("%.70q is not 1 to %d bytes of printable text", name, limit)
		}
		s.instance = name
		return nil
	}}
}

// RouteRefresh sets how often the name servers are asked where a topic's queues are. The default is
// 30 s. After an error they are asked at once, whatever this says.
func RouteRefresh(period time.Duration) Option {
	return Option{"RouteRefresh", everyRole, func(s *settings) error { return setPositive(&s.routeRefresh, period) }}
}

// Logger receives what happens in the background. The default is [slog.Default].
func Logger(log *slog.Logger) Option {
	return Option{"Logger", everyRole, func(s *settings) error {
		if s.log = log; log == nil {
			return errors.New("it is nil; for silence give slog.New(slog.DiscardHandler)")
		}
		return nil
	}}
}

// Traces reports each send and consumption in RocketMQ's trace records, which `contrail why` and
// Apache's tools read. They are sent in the background, and dropped if 16,384 are waiting.
func Traces() Option {
	return Option{"Traces", producerRole | consumerRoles, func(s *settings) error {
		s.traces = true
		return nil
	}}
}

// namespace is empty, or a prefix that ends with "%".
type namespace string

// wrap returns a topic's or group's name on the wire.
func (n namespace) wrap(name string) string {
	if n == "" || name == "" || name == message.TemplateTopic || strings.HasPrefix(name, "RMQ_SYS_") {
		return name
	}
	kind, rest := cutGroupPrefix(name)
	return kind + string(n) + strings.TrimPrefix(rest, string(n))
}

// unwrap returns the name that the application uses.
func (n namespace) unwrap(name string) string {
	if n == "" {
		return name
	}
	kind, rest := cutGroupPrefix(name)
	return kind + strings.TrimPrefix(rest, string(n))
}

func cutGroupPrefix(topic string) (prefix, rest string) {
	for _, prefix := range [...]string{message.RetryPrefix, message.DeadLetterPrefix} {
		if rest, ok := strings.CutPrefix(topic, prefix); ok {
			return prefix, rest
		}
	}
	return "", topic
}
