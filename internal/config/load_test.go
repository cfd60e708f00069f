package config

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/contrailmq/contrail/internal/secure"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "broker.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func expect(t *testing.T, want Settings, file string, sets ...string) {
	t.Helper()
	got, warnings, err := Load(file, sets)
	if err != nil || len(warnings) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("%q: got %+v\nwant %+v\nwarnings %q, error %v", sets, got, want, warnings, err)
	}
}

func TestDelayLevels(t *testing.T) {
	want := Default()
	want.DelayLevels = []time.Duration{50 * time.Millisecond, time.Minute, 48 * time.Hour}
	expect(t, want, "", "messageDelayLevel= 50ms  1M,2d ")
	for _, bad := range []string{"", "5", "1.5s", "-1s", "1w", "9999999999999d"} {
		if _, _, err := Load("", []string{"messageDelayLevel=" + bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestDefaults(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	expect(t, Settings{
		DelayLevels: []time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h},
		MaxDelay:    366 * 24 * h, FirstCheck: 6 * s, CheckInterval: 30 * s, MaxChecks: 15, Recalls: true, SQLFilters: true, Traces: true,
		DataDir: "contrail-data", SegmentBytes: 1 << 30, MaxMessageBytes: 4 << 20,
		Indexes: true, WriteHashIndex: true, ReadHashIndex: true,
		IndexSlots: 5_000_000, IndexEntries: 20_000_000, FlushInterval: 500 * time.Millisecond,
		RetainFor: 72 * time.Hour, DeleteHours: [24]bool{4: true}, RetentionInterval: 10 * time.Second,
		DiskCleanPercent: 75, DiskRefusePercent: 90, Cluster: "DefaultCluster", BrokerName: "broker-a",
		Bind: netip.MustParseAddr("127.0.0.1"), BrokerPort: 10911, NameServerPort: 9876, CopyBytesPerSecond: 64 << 20, GRPCPort: 8081, WebPort: 8080, MetricsPort: 5557,
		ScrubInterval: 24 * h, ScrubBytesPerSecond: 16 << 20,
		AutoCreateTopics: true, AutoCreateGroups: true, DefaultQueues: 8, Permission: 6,
		MaxConnections: 20_000, MaxConnectionsPerAddress: 5000, IdleTimeout: 120 * s, selfSigned: true, VerifyServers: true,
		TLS: secure.Config{Mode: secure.Permissive, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13},
	}, "")
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want := Default()
	want.Cluster, want.BrokerName, want.BrokerPort = "Orders", "broker-b", 10921
	want.NameServers = []string{"127.0.0.1:9876", "127.0.0.2:9876"}
	want.Advertise = netip.MustParseAddr("127.0.0.2")
	want.DataDir, want.SegmentBytes, want.SyncFlush = "/data/store", 1<<20, true
	want.DeleteHours[16], want.RetainFor, want.AutoCreateTopics = true, 48*time.Hour, false

	clean := read(t, "testdata/broker.conf")
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	notepad, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":                clean,
		"byte-order mark":      "\ufeff" + clean,
		"UTF-16":               notepad,
		"CRLF":                 replace("\n", "\r\n"),
		"CR":                   replace("\n", "\r"),
		"no final newline":     strings.TrimSpace(clean),
		"spaces around":        replace("\n", " \t\n  "),
		"no-break spaces":      replace(" ", "\u00a0"),
		"colons":               replace(" = ", ": "),
		"spaces alone":         replace(" = ", " "),
		"upper-case keys":      regexp.MustCompile(`(?m)^\w+`).ReplaceAllStringFunc(clean, strings.ToUpper),
		"other-case values":    replace("SYNC_FLUSH", "sync_flush", "false", "False", "ASYNC_MASTER", "async_master"),
		"GBK comment":          "# \xb6\xa9\xb5\xa5\n" + clean,
		"comment ending in \\": "# C:\\\n" + clean,
		"trailing comments":    replace("= 48", `= 48 # see C:\users`, "10921", "10921#端口", "broker-b", "broker-b\t# b"),
		"continued lines":      replace(";", ";\\\r\n    "),
		"written by Java":      replace(":9876", `\:9876`, "Orders", `\u004frders`),
		"two files joined":     clean + "\ufeff" + clean,
	} {
		t.Run(name, func(t *testing.T) { expect(t, want, write(t, text)) })
	}
}

func TestValues(t *testing.T) {
	for set, change := range map[string]func(*Settings){
		"mappedFileSizeCommitLog=64 kib":                func(s *Settings) { s.SegmentBytes = 64 << 10 },
		"maxMessageSize=15MiB":                          func(s *Settings) { s.MaxMessageBytes = 15 << 20 },
		"logRetentionBytes=20GiB":                       func(s *Settings) { s.RetainBytes = 20 << 30 },
		"maxHashSlotNum=010":                            func(s *Settings) { s.IndexSlots = 10 },
		"maxIndexNum=2":                                 func(s *Settings) { s.IndexEntries = 2 },
		"flushIntervalCommitLog=20":                     func(s *Settings) { s.FlushInterval = 20 * time.Millisecond },
		"cleanResourceInterval=2s":                      func(s *Settings) { s.RetentionInterval = 2 * time.Second },
		"fileReservedTime=0":                            func(s *Settings) { s.RetainFor = 0 },
		"fileReservedTime=90s":                          func(s *Settings) { s.RetainFor = 90 * time.Second },
		"deleteWhen=0, 23":                              func(s *Settings) { s.DeleteHours = [24]bool{0: true, 23: true} },
		"deleteWhen=*":                                  func(s *Settings) { s.DeleteHours = [24]bool(slices.Repeat([]bool{true}, 24)) },
		"diskMaxUsedSpaceRatio=88":                      func(s *Settings) { s.DiskCleanPercent = 88 },
		"diskSpaceWarningLevelRatio=1":                  func(s *Settings) { s.DiskRefusePercent = 1 },
		"brokerName=mq1.example.com":                    func(s *Settings) { s.BrokerName = "mq1.example.com" },
		"namesrvAddr=a:1, [::1]:2;a:1;":                 func(s *Settings) { s.NameServers = []string{"a:1", "[::1]:2"} },
		"bindAddress=[::1]":                             func(s *Settings) { s.Bind = netip.IPv6Loopback() },
		"bindAddress=0.0.0.0":                           func(s *Settings) { s.Bind = netip.IPv4Unspecified() },
		"brokerIP1=LocalHost":                           func(s *Settings) { s.Advertise = s.Bind },
		"grpcServerPort=0":                              func(s *Settings) { s.GRPCPort = 0 },
		"namesrvListenPort=0":                           func(s *Settings) { s.NameServerPort = 0 },
		"autoCreateSubscriptionGroup=FALSE":             func(s *Settings) { s.AutoCreateGroups = false },
		"defaultTopicQueueNums=16384":                   func(s *Settings) { s.DefaultQueues = 16384 },
		"brokerPermission=4":                            func(s *Settings) { s.Permission = 4 },
		"maxMsgsNumBatch=64":                            func(s *Settings) { s.MaxQueryResults = 64 },
		"defaultQueryMaxNum=32":                         func(s *Settings) { s.UniqueQueryResults = 32 },
		"strictConsumeFromLastOffset=true":              func(s *Settings) { s.StrictLastOffset = true },
		`storePathRootDir=C:\a=b #${c}`:                 func(s *Settings) { s.DataDir = `C:\a=b #${c}` },
		"storePathCommitLog=./contrail-data/commitlog/": func(*Settings) {},
	} {
		want := Default()
		change(&want)
		expect(t, want, "", set)
	}
}

func TestEveryBadLineIsReportedWithItsFix(t *testing.T) {
	for _, bad := range [][2]string{
		{"listenPort=65536", "0 to 65535"},
		{"listenPort=", "whole number"},
		{"listenPort＝10911", "plain ="},
		{"maxIndexNum=20,000", "digits alone"},
		{"diskSpaceWarningLevelRatio=0.90", "1 to 100"},
		{"maxMessageSize=4MB", "MiB"},
		{"maxMessageSize=16MiB", "15728640"},
		{"mapedFileSizeCommitLog=1024 * 1024", "whole number"},
		{"mappedFileSizeCommitLog=4095", "4096"},
		{"logRetentionBytes=17179869184GiB", "whole number"},
		{"fileReservedTime=3d", "hours"},
		{"fileReservedTime=-1", "hours"},
		{"fileReservedTime=99999999", "290 years"},
		{"flushIntervalCommitLog=0", "1ms"},
		{"flushDiskType=SYNC", "SYNC_FLUSH or ASYNC_FLUSH"},
		{"autoCreateTopicEnable=yes", "true or false"},
		{"deleteWhen=24", "00 to 23"},
		{"deleteWhen=", "00 to 23"},
		{`brokerId="0"`, "quotes"},
		{"brokerName=a b", "letters, digits"},
		{"namesrvAddr=a:1;b", `"b" is not host:port`},
		{"namesrvAddr=${NS}:9876", "host:port"},
		{"bindAddress=127.0.0.1:10911", "without a port"},
		{"brokerIP1=0.0.0.0", "cannot connect"},
		{"storePathRootDir=", "name a directory"},
		{`storePathRootDir=D:\rocketmq\store`, "backslash"},
		{`storePathRootDir=C:\users`, "backslash"},
		{"storePathRootDir=/data # big disk", "line of its own"},
		{`storePathRootDir="/data"`, "quotes"},
		{"storePathRootDir=${user.home}/store", "not expanded"},
		{"storePathRootDir=/\xb6\xa9", "UTF-8"},
		{"storePathCommitLog=/elsewhere", filepath.Join("contrail-data", "commitlog")},
		{"aclEnable=1", "true or false"},
		{"tls.server.mode=enforced", "enforcing"},
		{"tls.protocols=TLSv1.1", "TLSv1.2"},
		{"brokerRole=MASTER", "SYNC_MASTER or SLAVE"},
		{"brokerId=1", "brokerRole=SLAVE"},
		{"enableDLegerCommitLog=true", "--peers"},
		{"enableControllerMode=true", "--peers"},
	} {
		path := write(t, "# one\r\nbrokerClusterName=\\\n  two\n"+bad[0]+"\n")
		_, _, err := Load(path, nil)
		shown, _, _ := strings.Cut(strings.TrimSpace(bad[0]), "\xb6")
		if text := fmt.Sprint(err); !strings.HasPrefix(text, path+":4: "+shown) || !strings.Contains(text, bad[1]) {
			t.Errorf("%s: got %q, want the line and %q", bad[0], text, bad[1])
		}
	}
}

func TestProblemsAreReportedTogether(t *testing.T) {
	_, _, err := Load(write(t, "listenPort=x\nbrokerId=1\n"), []string{"maxIndexNum=1", "brokerName"})
	for _, want := range []string{":1: listenPort=x", ":2: brokerId=1", "--set maxIndexNum=1", "--set brokerName: write"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is missing from:\n%v", want, err)
		}
	}
}

func TestSetsWinEvenOverABadValue(t *testing.T) {
	want := Default()
	want.BrokerPort = 3
	expect(t, want, write(t, "listenPort=1\naclEnable=yes\n"), "listenPort=2", "LISTENPORT=3", "aclEnable=false")
}

func TestWhatAsksForSafetyIsHonouredOrRefused(t *testing.T) {
	for sets, want := range map[string]string{
		"aclEnabled=true":                     "aclEnable",
		"authenticationEnable=true":           "authenticationEnabled",
		"tls.ciphers=hunter2":                 "tls.ciphers",
		"tlsCertPath=/a":                      "tlsCertPath",
		"tls.server.keyPassword=hunter2":      "openssl pkey",
		"tls.server.certPath=/a":              "tls.server.keyPath",
		"tls.test.mode.enable=false":          "tls.server.certPath",
		"tls.server.need.client.auth=require": "enforcing",
		"tls.server.trustCertPath=/a":         "need.client.auth",
		"tls.client.trustCertPath=/a":         "tls.enable",
	} {
		if _, _, err := Load("", []string{sets}); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: got %v, want %q and no value", sets, err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	path := write(t, "listenPort=1\nflushDiscType=hunter2\nlistenPort=2\n")
	got, warnings, err := Load(path, []string{"brokerNmae=b"})
	want := []string{
		path + `:2: unknown key "flushDiscType" is ignored; the nearest known one is flushDiskType`,
		path + ":3: listenPort=2: replaces the value at " + path + ":1",
		`--set: unknown key "brokerNmae" is ignored; the nearest known one is brokerName`,
	}
	if err != nil || got.BrokerPort != 2 || !slices.Equal(warnings, want) {
		t.Errorf("got port %d, %q, %v", got.BrokerPort, warnings, err)
	}
}

func TestKeysOfTheJVMAreReportedAsHavingNoEffect(t *testing.T) {
	path := write(t, "sendMessageThreadPoolNums=128\nmapedFileSizeConsumeQueue=300000\nwaitTimeMillsInSendQueue = lots\n"+
		"destroyMapedFileIntervalForcibly=120000\nmapedFileSizeCommitLog=1073741824\nsendMessageThreadPoolNumsOfMine=1\n")
	got, warnings, err := Load(path, nil)
	want := []string{
		"no effect: sendMessageThreadPoolNums, waitTimeMillsInSendQueue (for the JVM's threads and sockets)",
		"no effect: mapedFileSizeConsumeQueue (for files that Contrail keeps in its own way, inside storePathRootDir)",
		"no effect: destroyMapedFileIntervalForcibly (for the JVM's mapped files)",
	}
	if err != nil || !reflect.DeepEqual(got, Default()) || len(warnings) != 4 || !strings.Contains(warnings[0], ":6: unknown key") || !slices.Equal(warnings[1:], want) {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestDocumentListsTheKeysWithoutEffect(t *testing.T) {
	want := "| No effect | Keys |\n|---|---|\n"
	for _, keys := range inert() {
		want += fmt.Sprintf("| %s | `%s` |\n", strings.ToUpper(keys.reason[:1])+keys.reason[1:], strings.ReplaceAll(keys.patterns, " ", "`, `"))
	}
	if !strings.Contains(read(t, "../../docs/configuration.md"), "\n\n"+want+"\n") {
		t.Errorf("docs/configuration.md needs this table:\n%s", want)
	}
}

func TestUnreadableFiles(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "absent"), t.TempDir(), write(t, "a\x00=\x001\x00")} {
		if _, _, err := Load(path, nil); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestDocumentListsTheTable(t *testing.T) {
	want := "| Key | Default | Meaning |\n|---|---|---|\n"
	for _, k := range new(Settings).keys() {
		fallback := ""
		if k.fallback != "" {
			fallback = "`" + k.fallback + "` "
		}
		want += fmt.Sprintf("| `%s` | %s| %s |\n", k.name, fallback, k.doc)
	}
	if !strings.Contains(read(t, "../../docs/configuration.md"), "\n\n"+want+"\n") {
		t.Errorf("docs/configuration.md needs this table:\n%s", want)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(read(f, "testdata/broker.conf"))
	f.Add("=a\n\\\n\\u12\nb=\\")
	f.Add("\\\n\n\\\n=\\\n#")
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, text)
		if _, _, err := Load(path, nil); err != nil && !strings.HasPrefix(err.Error(), path) {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
