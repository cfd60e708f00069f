package server

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/core/tuning"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/metrics"
	"github.com/contrailmq/contrail/internal/protocol"
)

func httpGet(t *testing.T, url string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	check(t, err)
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(t, err)
	return resp.StatusCode, string(text)
}

func (b *bench) scrape() string {
	_, page := httpGet(b.t, fmt.Sprintf("http://%v/metrics", b.server.WebAddr()))
	return page
}

// sample returns the value of the first series with a name and some labels, which are in the order of the alphabet.
func sample(page, name string, labels ...string) string {
	match := regexp.MustCompile(`(?m)^` + name + `\{.*` + strings.Join(labels, ".*") + `.*\} (\S+)$`).FindStringSubmatch(page)
	if match == nil {
		return "absent"
	}
	return match[1]
}

// busy has sent three messages, of which G has fetched all, confirmed one and given one up.
func busy(t *testing.T) *bench {
	b := start(t)
	b.disk.SetUsedPercent(42)
	b.ok(b.call(protocol.UpdateGroup, `{"groupName":"G"}`))
	first := b.send("1234", "KEYS=k")
	b.send("56")
	b.send("78")
	b.ok(b.pull(0))
	b.sendBack(first.position(), -1)
	b.ok(b.call(protocol.UpdateConsumerOffset, "", "consumerGroup", "G", "topic", "T", "queueId", 0, "commitOffset", 1))
	b.ok(b.call(protocol.Find, `{"term":"k"}`))
	return b
}

func TestMetricsAreMeasured(t *testing.T) {
	page := busy(t).scrape()
	for want, series := range map[string][][]string{
		"3": {
			{"rocketmq_messages_in_total", `message_type="normal"`, `topic="T"`}, {"rocketmq_messages_out_total", `consumer_group="G"`, `topic="T"`},
			{"rocketmq_producer_offset", `topic="T"`}, {"rocketmq_producer_send_latency_count"}, {"contrail_end_to_end_latency_seconds_count"},
		},
		"8": {{"rocketmq_throughput_in_total", `topic="T"`}, {"rocketmq_throughput_out_total", `topic="T"`}},
		"2": {
			{"rocketmq_consumer_lag", `group="G"`}, {"rocketmq_consumer_lag_messages", `topic="T"`}, {"rocketmq_group_diff", `group="G"`},
			{"rocketmq_consumer_inflight_messages", `topic="T"`},
		},
		"1": {
			{"contrail_consume_failures_total", `topic="T"`}, {"rocketmq_send_to_dlq_messages_total", `topic="T"`}, {"contrail_dead_letters", `consumer_group="G"`},
			{"rocketmq_consumer_offset", `topic="T"`}, {"rocketmq_topic_dlq_offset", `group="G"`}, {"contrail_query_latency_seconds_count"},
		},
		"0.42": {{"contrail_disk_used_ratio"}, {"rocketmq_brokeruntime_commitlog_disk_ratio"}},
	} {
		for _, s := range series {
			expect(t, fmt.Sprint(s), fmt.Sprintf("%.4s", sample(page, s[0], s[1:]...)), want)
		}
	}
	if tps := sample(page, "rocketmq_broker_tps", `role="master"`); tps == "0" || tps == "absent" {
		t.Errorf("rocketmq_broker_tps is %s", tps)
	}
}

func TestOnlyADrainingBrokerSaysWhatItOwes(t *testing.T) {
	b := busy(t)
	b.send("later", "TIMER_DELAY_SEC=3600")
	owed := func() (counts []string) {
		page := b.scrape()
		for _, kind := range []string{"backlog", "timers", "dead-letters", "transactions"} {
			counts = append(counts, sample(page, "contrail_drain_remaining_messages", `kind="`+kind+`"`))
		}
		return counts
	}
	expect(t, "before the drain", fmt.Sprint(owed()), "[absent absent absent absent]")
	b.ok(b.putTopic(4, "perm", protocol.PermRead, "topicSysFlag", protocol.TopicDraining))
	expect(t, "with its topic closed", fmt.Sprint(owed()), "[2 1 1 0]")
	b.commit(3)
	b = b.killed()
	expect(t, "once the backlog is consumed", fmt.Sprint(owed()), "[0 1 1 0]")
	b.ok(b.putTopic(4))
	expect(t, "after it is undone", fmt.Sprint(owed()), "[absent absent absent absent]")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

var seriesName = regexp.MustCompile(`\b(rocketmq|contrail)_[a-z0-9_]+`)

func TestDashboardAndAlertsUseWhatIsServed(t *testing.T) {
	page := busy(t).scrape() + startOn(t, disktest.New(), "brokerRole=SYNC_MASTER").scrape() // The second has the series of replicas.
	for _, file := range []string{"../../deploy/grafana.json", "../../deploy/alerts.yml"} {
		text := readFile(t, file)
		for _, name := range seriesName.FindAllString(text, -1) {
			if sample(page, name, `cluster="`) == "absent" {
				t.Errorf("%s uses %s, which is not served", file, name)
			}
		}
		for _, use := range regexp.MustCompile(`by \(([a-z_, ]+)\) \((?:[a-z]+\()?([a-z_]+)`).FindAllStringSubmatch(text, -1) {
			for label := range strings.SplitSeq(use[1], ", ") {
				if sample(page, use[2], `\b`+label+`="`) == "absent" {
					t.Errorf("%s groups %s by %s, which is not its label", file, use[2], label)
				}
			}
		}
	}
}

func TestDocumentsListEverySeriesAndChangeableKey(t *testing.T) {
	doc := readFile(t, "../../docs/metrics.md")
	for _, match := range regexp.MustCompile(`(?m)^# TYPE ((?:rocketmq|contrail)_\S+)`).FindAllStringSubmatch(busy(t).scrape(), -1) {
		if name := match[1]; !strings.Contains(doc, "`"+name+"`") && !strings.Contains(name, "_brokeruntime_") {
			t.Errorf("docs/metrics.md lacks %s", name)
		}
	}
	if list := ": `" + strings.Join(tuning.Changeable(), "`, `") + "`."; !strings.Contains(readFile(t, "../../docs/topics-and-groups.md"), list) {
		t.Errorf("docs/topics-and-groups.md needs the list %s", list)
	}
}

func TestLabelSetsAreBounded(t *testing.T) {
	b := startAlone(t)
	b.send("m")
	const groups = metrics.MaxGroups + 7
	for i := range groups {
		b.ok(b.call(protocol.UpdateConsumerOffset, "", "consumerGroup", fmt.Sprint("G", i), "topic", "T", "queueId", 0, "commitOffset", 0))
	}
	page := b.scrape()
	expect(t, "series", strings.Count(page, "\nrocketmq_consumer_lag{"), metrics.MaxGroups+1)
	expect(t, "the others' lag", sample(page, "rocketmq_consumer_lag", `group=""`), "7")
}

func TestOnlyProbesAreOpenToStrangers(t *testing.T) {
	t.Parallel()
	settings, _, err := config.Load("", []string{"storePathRootDir=/data", "maxHashSlotNum=1000", "metricsExporterType=PROM"})
	check(t, err)
	srv, err := Start(Config{Settings: settings, FreePorts: true, FS: disktest.New(), AdminKey: "root", AdminSecret: "long-enough", Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	defer srv.Close()
	for _, addr := range []fmt.Stringer{srv.WebAddr(), boundAddr(srv.listeners.metrics)} {
		for _, c := range []struct {
			user, path string
			want       int
		}{
			{"", "healthz", 200}, {"", "readyz", 200}, {"", "metrics", 401}, {"root:wrong@", "metrics", 401},
			{"nobody:long-enough@", "metrics", 401}, {"root:long-enough@", "metrics", 200},
		} {
			status, _ := httpGet(t, fmt.Sprintf("http://%s%v/%s", c.user, addr, c.path))
			expect(t, cmp.Or(c.user, "nobody at ")+c.path, status, c.want)
		}
	}
	srv.stopping.Store(true)
	status, _ := httpGet(t, fmt.Sprintf("http://%v/readyz", srv.WebAddr()))
	expect(t, "readiness while it stops", status, http.StatusServiceUnavailable)
}
