// Package config reads a server's settings from a broker.conf file and from --set arguments.
//
// Keys keep Apache RocketMQ's names. Unlike there, nothing is ignored in silence: a value that
// cannot be read, or that asks for what Contrail does not do, is an error that says where it
// stands and how to fix it, and an unknown key is a warning.
package config

import (
	"net/netip"
	"time"

	"github.com/contrailmq/contrail/internal/secure"
)

// Settings is everything that can be set. Start from [Default] or [Load].
type Settings struct {
	DataDir         string
	SegmentBytes    int64
	MaxMessageBytes int
	IndexSlots      int
	IndexEntries    int
	SyncFlush       bool
	FlushInterval   time.Duration

	// Indexes is false for no key index at all, whatever the next three say.
	Indexes                       bool
	WriteHashIndex, ReadHashIndex bool
	OrderedIndex                  bool
	// IndexRetention is 0 for as long as the log.
	IndexRetention time.Duration

	RetainFor time.Duration
	// DeleteHours marks the hours of the local day in which expired data is deleted.
	DeleteHours [24]bool
	// RetainBytes is 0 for no limit.
	RetainBytes       int64
	RetentionInterval time.Duration
	DiskCleanPercent  int
	DiskRefusePercent int

	// ScrubInterval is 0 for no scrub.
	ScrubInterval       time.Duration
	ScrubBytesPerSecond int64

	Cluster    string
	BrokerName string
	// NameServers holds each "host:port" once.
	NameServers []string
	Bind        netip.Addr
	// Advertise is the zero value where Bind is advertised.
	Advertise netip.Addr
	// A port of 0 lets the system choose.
	BrokerPort     int
	NameServerPort int

	// Peers holds each "host:port" of a replica group's members once, or none.
	Peers []string
	Role  Role
	// PeerPort is 0 for one above BrokerPort.
	PeerPort           int
	CopyBytesPerSecond int64
	GRPCPort           int

	// StableAddr and stableGRPCAddr are "host:port" or empty. Balancers may state a client's address.
	StableAddr, stableGRPCAddr string
	Balancers                  []netip.Prefix
	// stopDelay is nil where it follows from the other settings.
	stopDelay *time.Duration

	// MetricsPort is opened beside WebPort if ExportsMetrics is set.
	WebPort, MetricsPort int
	ExportsMetrics       bool
	WebHosts             []string
	WebForStrangers      bool

	AutoCreateTopics bool
	AutoCreateGroups bool
	DefaultQueues    int32
	Permission       int32
	// MaxQueryResults is 0 for no limit.
	MaxQueryResults int
	// UniqueQueryResults is 0 where the caller's limit counts.
	UniqueQueryResults int
	StrictLastOffset   bool
	SQLFilters         bool
	Traces             bool

	// DelayLevels is not empty.
	DelayLevels []time.Duration
	MaxDelay    time.Duration
	Recalls     bool
	// A half message is checked after FirstCheck, and then every CheckInterval, MaxChecks times.
	FirstCheck    time.Duration
	CheckInterval time.Duration
	MaxChecks     int32

	// Any of these three makes a server refuse to start without an account.
	ACL, Authentication, Authorization bool
	// A limit on connections of 0 is none.
	MaxConnections, MaxConnectionsPerAddress int
	IdleTimeout                              time.Duration

	TLS secure.Config
	// selfSigned allows TLS without a certificate of the operator's.
	selfSigned bool
	// DialTLS is for the connections that the server makes. DialFiles and VerifyServers go with it.
	DialTLS, VerifyServers bool
	DialFiles              secure.Files
}

// Default returns the settings of a server that was given none.
func Default() Settings {
	var s Settings
	for _, k := range s.keys() {
		if err := k.set(k.fallback); err != nil {
			panic("config: the default of " + k.name + " is invalid: " + err.Error())
		}
	}
	return s
}
