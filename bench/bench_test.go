//go:build linux

package main

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

// TestMain lets the test binary stand in for the command, which starts itself as the ceiling.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-serve-ceiling") {
		main()
		return
	}
	m.Run()
}

func mustParse(t *testing.T, args string) *options {
	t.Helper()
	opts, err := parseOptions(strings.Fields(args), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return opts
}

func samples(figures ...float64) []sample {
	all := make([]sample, len(figures))
	for i, figure := range figures {
		all[i] = sample{
			outcome{Result: loadgen.Result{Done: 1000}, figure: figure},
			usage{server: 20 * time.Millisecond, generator: time.Millisecond, stolen: 1, machine: 200},
		}
	}
	return all
}

func TestReportPairsTheRounds(t *testing.T) {
	opts := mustParse(t, "-peers contrail,apache -only pipelined,relay -rounds 3")
	refusing := samples(10_000, 50_000, 60_000)
	refusing[1].Refused = loadgen.Refusals{{Code: 2, Count: 7, Remark: "busy"}}
	text := report(opts, []*row{
		{opts.workloads[1], map[*peer][]sample{contrailPeer: samples(.0005, .0005, .001), apachePeer: samples(.01, .015, .02)}},
		// The ratio of these medians would meet the target. The median of the ratios does not.
		{opts.workloads[0], map[*peer][]sample{contrailPeer: samples(30_000, 250_400, 210_000), apachePeer: refusing}},
	}, "a test")
	for _, want := range []string{
		`| Workload | Contrail | Apache | Against Apache | Target | Contrail CPU | Apache CPU | Generator CPU | Steal |
|---|---:|---:|---:|---:|---:|---:|---:|---:|
| Pipelined: 1 KiB, 4 × 64 | 210,000/s | 50,000/s | 3.5× (3–5.01) | 6×, **missed** | 20 µs | 20 µs | 1 µs | 0.5% |
| Relay: send to delivery at 2,000/s, p99 | 500 µs | 15 ms | 20× (20–30) | 5×, met | 20 µs | 20 µs | 1 µs | 0.5% |
`,
		"- Apache, at pipelined: 7 with code 2 (busy)\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks\n%s\nin\n%s", want, text)
		}
	}
}

func TestReportBoundsContrailAndListsFaults(t *testing.T) {
	opts := mustParse(t, "-peers contrail,apache -only lateness,burst,pending-memory -rounds 1")
	early, burst, pending := samples(1), samples(.003), samples(80e6)
	early[0].Early, burst[0].baseline, pending[0].baseline = 12, .001, 20e6
	text := report(opts, []*row{
		{opts.workloads[0], map[*peer][]sample{contrailPeer: samples(.002), apachePeer: early}},
		{opts.workloads[1], map[*peer][]sample{contrailPeer: burst}},
		{opts.workloads[2], map[*peer][]sample{contrailPeer: pending}},
	}, "a test")
	for _, want := range []string{
		"| 2 ms | 1 s | 500× (500–500) | 50×, met |",
		"| 3 ms | 1 ms | 3× (3–3) | within 2×, **missed** |",
		"| 80 MB | 20 MB | 60 MB | under 105 MB, met |",
		"Apache, at lateness: 12 of 1,000 timers came early",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks\n%s\nin\n%s", want, text)
		}
	}
}

func TestReportJudgesEachKindOfBound(t *testing.T) {
	opts := mustParse(t, "-only why,huge-key,huge-id,history-log -rounds 1")
	slower, faster, grown := samples(40_000), samples(100_000), samples(1500)
	slower[0].baseline, faster[0].baseline, grown[0].baseline = 80_000, 80_000, 1330
	var rows []*row
	for i, taken := range [][]sample{samples(.012), slower, faster, grown} {
		rows = append(rows, &row{opts.workloads[i], map[*peer][]sample{contrailPeer: taken}})
	}
	text := report(opts, rows, "a test")
	for _, want := range []string{
		"| 12 ms |  |  | under 10 ms, **missed** |",
		"| 40,000/s | 80,000/s | 2× (2–2) | within 1.5×, **missed** |",
		"| 100,000/s | 80,000/s | 0.8× (0.8–0.8) | within 1.5×, met |",
		"| 1,500 B | 1,330 B | 170 B |  |",
		"A huge log has 100,000,000",
	} {
		if strings.Count(text, want) != 1 {
			t.Errorf("the report should have once\n%s\nin\n%s", want, text)
		}
	}
}

func TestChartScalesEachWorkloadToItsFastestPeer(t *testing.T) {
	opts := mustParse(t, "-only pipelined,relay,scans")
	var rows []*row
	for _, w := range opts.workloads {
		rows = append(rows, &row{w, map[*peer][]sample{contrailPeer: samples(200), apachePeer: samples(50), ceilingPeer: samples(900)}})
	}
	rows[2].samples = map[*peer][]sample{contrailPeer: samples(1)}
	var drawn struct {
		Texts []string `xml:"text"`
		Bars  []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(chart(opts.peers, rows)), &drawn); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(drawn), "{[Pipelined: 1 KiB, 4 × 64 Contrail 200/s Apache 50/s] [{100%} {540} {135}]}"; got != want {
		t.Errorf("drew %s, want %s", got, want)
	}
}

func TestHugeLogIsRefusedBeforeItIsLoaded(t *testing.T) {
	if err := grow(t.Context(), &benchmark{options: mustParse(t, "")}, new(server)); err == nil || !strings.Contains(err.Error(), "raise -disk") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyContrailFailsForAFault(t *testing.T) {
	for _, result := range []loadgen.Result{{Done: 2, Early: 1}, {Done: 2, Lost: 1}} {
		for _, p := range []*peer{contrailPeer, apachePeer} {
			if _, err := (&server{peer: p}).excuse(result, nil); (err != nil) != (p == contrailPeer) {
				t.Errorf("%v with %+v: got %v", p, result, err)
			}
		}
	}
}

func TestDefaultRunIsShortAndUndisturbed(t *testing.T) {
	b := &benchmark{options: mustParse(t, "")}
	if got := names(b.workloadsIn(coldStart)); got != "start" {
		t.Errorf("the cold workloads are %s", got)
	}
	if todo := b.workloadsIn(delivery); slices.IndexFunc(todo, func(w *workload) bool { return w.spinsApache }) != len(todo)-1 {
		t.Errorf("a spinning Apache would disturb some of %s", names(todo))
	}
}

func TestBadOptionsNameTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"-only drian":                                 `"drian" is not one of pipelined,`,
		"-peers kafka":                                `"kafka" is not one of contrail,apache,jetstream,ceiling`,
		"-rounds 0":                                   "above zero",
		"-peers ceiling -only drain":                  "none of these peers",
		"-peers jetstream -only replicated":           "none of these peers",
		"-peers ceiling -only memory,durable-senders": "none of these peers",
		"-body 0":                                     "-body: the body size is 0",
		"-pending 0":                                  "-pending must be",
		"-peers apache -only burst":                   "none of these peers",
		"small":                                       "-only",
	} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestProcTimes(t *testing.T) {
	used, err := parseProcessTime("42 (a) b (c) S 1 42 42 0 -1 4194560 900 0 3 0 150 50 7 7 20 0 9 0 1000")
	if err != nil || used != 2*time.Second {
		t.Errorf("process time is %v, %v", used, err)
	}
	stolen, total, err := parseMachineTime("cpu  100 0 50 800 10 0 10 30 60 0\ncpu0 1 1 1 1 1 1 1 1 1 1\n")
	if err != nil || stolen != 300*time.Millisecond || total != 10*time.Second {
		t.Errorf("machine time is %v of %v, %v", stolen, total, err)
	}
	if resident, err := residentAnon([]int{os.Getpid()}); err != nil || resident <= 0 {
		t.Errorf("resident memory is %d, %v", resident, err)
	}
}

func TestCeilingRunsAndLeavesNoData(t *testing.T) {
	b := &benchmark{options: mustParse(t, "-peers ceiling -only small,drain -rounds 1 -turn 20ms -warmup 0"), scratch: t.TempDir()}
	if err := b.run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if len(b.rows) != 1 || b.rows[0].samples[ceilingPeer][0].Done == 0 {
		t.Errorf("got rows %+v", b.rows)
	}
	if left, err := os.ReadDir(b.scratch); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestRowsThatRestartTheServerAreNotProfiled(t *testing.T) {
	for _, w := range mustParse(t, "-only huge-restart,scale-restart,cold-drain,cold-sends").workloads {
		b := &benchmark{options: &options{peers: []*peer{contrailPeer}, profileDir: t.TempDir()}}
		unloaded := &workload{name: w.name, restarts: w.restarts, turn: func(context.Context, *benchmark, *server) (outcome, error) {
			return outcome{}, errors.New("a turn was taken for the profile")
		}}
		if err := b.runWorkload(t.Context(), unloaded, map[*peer]*server{contrailPeer: {peer: contrailPeer}}); err != nil {
			t.Errorf("%v: %v", w, err)
		}
	}
}
