package config

import (
	"math"
	"time"

	"github.com/contrailmq/contrail/internal/message"
)

// key is one row of the table of settings, which docs/configuration.md repeats.
type key struct {
	name string
	// fallback is the default, as a user would write it.
	fallback string
	set      setter
	doc      string
}

// keys returns the table, bound to s. Rows are applied in order, so one may read those above it.
func (s *Settings) keys() []key {
	const noReplicas = "Contrail's replicas elect their leader; list them with --peers, or in replicaPeers"
	return []key{
		{"brokerClusterName", "DefaultCluster", name(&s.Cluster),
			"The cluster that the broker belongs to"},
		{"brokerName", "broker-a", name(&s.BrokerName),
			"The broker's name in routes; each broker, or replica group, needs its own"},
		{"namesrvAddr", "", hostPorts(&s.NameServers),
			"Other name servers to register with: `host:port`, separated by `;` or `,`"},
		{"bindAddress", "127.0.0.1", bindAddress(&s.Bind),
			"The IP address that every listener binds"},
		{"brokerIP1", "", advertisedAddress(&s.Advertise),
			"The IP address given to clients in routes and ids; empty for the bound one"},
		{"listenPort", "10911", number(&s.BrokerPort, 0, math.MaxUint16),
			"The broker's port"},
		{"namesrvListenPort", "9876", number(&s.NameServerPort, 0, math.MaxUint16),
			"The name server's port"},
		{"grpcServerPort", "8081", number(&s.GRPCPort, 0, math.MaxUint16),
			"The broker's port for gRPC clients"},
		{"httpListenPort", "8080", number(&s.WebPort, 0, math.MaxUint16),
			"The port for metrics and health"},
		{"metricsExporterType", "DISABLE", either(&s.ExportsMetrics, "PROM", "DISABLE"),
			"`PROM` serves the metrics on a second port too"},
		{"metricsPromExporterPort", "5557", number(&s.MetricsPort, 0, math.MaxUint16),
			"That port"},

		{"replicaPeers", "", peers(&s.Peers),
			"The members of the broker's replica group, itself included: `host[:port]`, separated by `;` or `,`"},
		{"haListenPort", "0", number(&s.PeerPort, 0, math.MaxUint16),
			"The port for the other replicas; 0 for one above the broker's"},
		{"replicaCopyRate", "64MiB", size(&s.CopyBytesPerSecond, 4*kib, tib),
			"Bytes a second at which a replica sends a copy of its data to another"},

		{"storePathRootDir", "contrail-data", directory(&s.DataDir),
			"The data directory"},
		{"mappedFileSizeCommitLog", "1GiB", size(&s.SegmentBytes, 4*kib, tib),
			"Size of a log segment, at least 4KiB; also read as `mapedFileSizeCommitLog`"},
		{"maxMessageSize", "4MiB", size(&s.MaxMessageBytes, 1, 15*mib),
			"Largest body or batch, at most 15MiB"},
		{"maxHashSlotNum", "5000000", number(&s.IndexSlots, 1, 100_000_000),
			"Slots in an index file, 1 to 100000000"},
		{"maxIndexNum", "20000000", number(&s.IndexEntries, 2, 100_000_000),
			"Entries in an index file, 2 to 100000000"},
		{"messageIndexEnable", "true", boolean(&s.Indexes),
			"Whether there is any key index; without one, searches scan the log"},
		{"messageIndexSafe", "true", boolean(new(bool)),
			"Either value is accepted: the indexes always survive a crash"},
		{"indexFileWriteEnable", "true", boolean(&s.WriteHashIndex),
			"Whether the hash index is kept"},
		{"indexFileReadEnable", "true", boolean(&s.ReadHashIndex),
			"Whether searches use the hash index"},
		{"indexFileRetentionTime", "0", duration(&s.IndexRetention, hours(), 0),
			"Hours after which full files of the hash index are dropped; 0 for as long as the log"},
		{"indexRocksDBEnable", "false", boolean(&s.OrderedIndex),
			"Whether the ordered index is kept, for prefixes and for windows of time on hot keys"},
		{"flushDiskType", "ASYNC_FLUSH", either(&s.SyncFlush, "SYNC_FLUSH", "ASYNC_FLUSH"),
			"`SYNC_FLUSH` acknowledges a send only once it is on disk"},
		{"flushIntervalCommitLog", "500", duration(&s.FlushInterval, milliseconds(), time.Millisecond),
			"Milliseconds between syncs of the log under `ASYNC_FLUSH`"},

		{"fileReservedTime", "72", duration(&s.RetainFor, hours(), 0),
			"Hours after which messages expire; 0 is allowed"},
		{"deleteWhen", "04", hoursOfDay(&s.DeleteHours),
			"Hours of the day in which expired messages are deleted, separated by `;`, or `*` for all"},
		{"logRetentionBytes", "0", size(&s.RetainBytes, 0, math.MaxInt64),
			"Size of the log beyond which its oldest segments are deleted; 0 for no limit"},
		{"cleanResourceInterval", "10000", duration(&s.RetentionInterval, milliseconds(), time.Millisecond),
			"Milliseconds between checks of retention and disk space"},
		{"diskMaxUsedSpaceRatio", "75", number(&s.DiskCleanPercent, 1, 100),
			"Percent of the disk in use at which expired messages are deleted at any hour"},
		{"diskSpaceWarningLevelRatio", "90", number(&s.DiskRefusePercent, 1, 100),
			"Percent of the disk in use at which sends are refused"},

		{"autoCreateTopicEnable", "true", boolean(&s.AutoCreateTopics),
			"Whether a first send creates its topic"},
		{"autoCreateSubscriptionGroup", "true", boolean(&s.AutoCreateGroups),
			"Whether a first consumer creates its group"},
		{"defaultTopicQueueNums", "8", number(&s.DefaultQueues, 1, 16384),
			"Most queues of a topic created by a send, 1 to 16384; producers usually ask for 4"},
		{"brokerPermission", "6", number(&s.Permission, 0, 7),
			"2 allows sends, 4 pulls, 6 both"},
		{"maxMsgsNumBatch", "0", number(&s.MaxQueryResults, 0, math.MaxInt32),
			"Most results of a query by key; 0 for no limit"},
		{"defaultQueryMaxNum", "0", number(&s.UniqueQueryResults, 0, math.MaxInt32),
			"Most results of a query by unique key; 0 for the caller's limit"},
		{"strictConsumeFromLastOffset", "false", boolean(&s.StrictLastOffset),
			"Whether a new group that starts from the last offset skips even a young topic's backlog"},
		{"enablePropertyFilter", "true", boolean(&s.SQLFilters),
			"Whether SQL92 filters are served"},
		{"traceTopicEnable", "true", boolean(&s.Traces),
			"Whether the topic for client traces, `RMQ_SYS_TRACE_TOPIC`, is created"},

		{"messageDelayLevel", "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", delayLevels(&s.DelayLevels),
			"The delays of levels 1, 2 and so on, in `ms`, `s`, `m`, `h` or `d`; retries climb it from level 3"},
		{"timerMaxDelaySec", "31622400", duration(&s.MaxDelay, seconds(), time.Second),
			"Seconds that a timer may lie ahead: 366 days"},
		{"recallMessageEnable", "true", boolean(&s.Recalls),
			"Whether a pending timer can be recalled"},
		{"transactionTimeOut", "6000", duration(&s.FirstCheck, milliseconds(), 0),
			"Milliseconds that a half message waits for its verdict before its producer is asked"},
		{"transactionCheckInterval", "30000", duration(&s.CheckInterval, milliseconds(), time.Millisecond),
			"Milliseconds between further checks"},
		{"transactionCheckMax", "15", number(&s.MaxChecks, 0, math.MaxInt32),
			"Checks that reach a producer before a transaction is kept as unresolved"},

		{"aclEnable", "false", boolean(&s.ACL),
			"`true` stops a start without accounts. Accounts are enforced whenever there are any"},
		{"authenticationEnabled", "false", boolean(&s.Authentication), "The same"},
		{"authorizationEnabled", "false", boolean(&s.Authorization), "The same"},
		{"maxConnections", "20000", number(&s.MaxConnections, 0, math.MaxInt32),
			"Most connections to all ports together; 0 for no limit"},
		{"maxConnectionsPerAddress", "5000", number(&s.MaxConnectionsPerAddress, 0, math.MaxInt32),
			"Most connections from one IP address; 0 for no limit"},
		{"serverChannelMaxIdleTimeSeconds", "120", duration(&s.IdleTimeout, seconds(), time.Second),
			"Seconds without a whole request after which a connection is closed, at the latest after twice that"},

		{"tls.server.mode", "permissive", tlsMode(&s.TLS.Mode),
			"`permissive` takes TLS and plain text on every port, `enforcing` only TLS, `disabled` only plain text"},
		{"tls.server.certPath", "", text(&s.TLS.Cert), "The certificate and its chain, in PEM"},
		{"tls.server.keyPath", "", text(&s.TLS.Key), "Its key, in PEM, without a password"},
		{"tls.test.mode.enable", "true", boolean(&s.SelfSigned),
			"Whether a self-signed certificate is made when none is set"},
		{"tls.server.need.client.auth", "none", clientAuth(&s.TLS.ClientAuth),
			"Whether clients need a certificate: `none`, `optional` or `require`"},
		{"tls.server.trustCertPath", "", text(&s.TLS.Trust), "The authorities of clients' certificates, in PEM"},
		{"tls.server.authClient", "true", boolean(new(bool)),
			"Either value is accepted: a client's certificate is always checked"},
		{"tls.protocols", "TLSv1.2,TLSv1.3", tlsVersions(&s.TLS), "The versions of TLS that ports take"},
		{"tls.enable", "false", boolean(&s.DialTLS), "Whether the broker reaches other name servers, and other replicas, over TLS"},
		{"tls.client.authServer", "true", boolean(&s.VerifyServers), "Whether it checks their certificates"},
		{"tls.client.trustCertPath", "", text(&s.DialFiles.Trust), "Their authorities; empty for the system's"},
		{"tls.client.certPath", "", text(&s.DialFiles.Cert), "The certificate that it shows them"},
		{"tls.client.keyPath", "", text(&s.DialFiles.Key), "That certificate's key"},

		{"storePathCommitLog", "", logDirectory(&s.DataDir),
			"Only `commitlog` inside `storePathRootDir` is accepted"},
		{"msgTraceTopicName", message.TraceTopic, only(message.TraceTopic, "the trace topic cannot be renamed"), "No other value is accepted"},
		{"rejectTransactionMessage", "false", only("false", "transactions cannot be switched off"), "No other value is accepted"},
		{"timerWheelEnable", "true", only("true", "timers cannot be switched off"), "No other value is accepted"},
		{"brokerRole", "ASYNC_MASTER", only("ASYNC_MASTER", noReplicas), "No other value is accepted"},
		{"brokerId", "0", only("0", noReplicas), "No other value is accepted"},
		{"enableDLegerCommitLog", "false", only("false", noReplicas), "No other value is accepted"},
		{"enableControllerMode", "false", only("false", noReplicas), "No other value is accepted"},
	}
}
