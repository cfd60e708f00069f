package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/contrailtest"
)

func TestTableAlignsByTerminalCells(t *testing.T) {
	rows := newTable("KEY", "N", "NOTE")
	rows.add("订单", 1, "a\x1b[2J")
	rows.add("e\u0301", 100, "")
	want := "KEY     N  NOTE\n订单    1  a\\x1b[2J\ne\u0301     100  -\n"
	if got := string(rows.appendTo(nil, "")); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestOnlyAYesConfirms(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, "YES \r\n": true, "\n": false, "": false, "yellow\n": false} {
		if got := saysYes(t.Context(), strings.NewReader(answer)); got != want {
			t.Errorf("%q: got %v", answer, got)
		}
	}
}

func TestOperatorsCommandsHaveExamples(t *testing.T) {
	for _, parent := range []*cobra.Command{newTopicCommand(), newGroupCommand(), newClusterCommand()} {
		for _, cmd := range parent.Commands() {
			if !strings.Contains(cmd.Example, "contrail "+cmd.CommandPath()) {
				t.Errorf("%s has the example %q", cmd.CommandPath(), cmd.Example)
			}
		}
	}
}

func TestCompletionOffersTheClustersNames(t *testing.T) {
	server := contrailtest.Start(t)
	if err := server.CreateTopic("orders", 1); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{"topic show": "orders", "why --topic": "orders", "group list --broker": "broker-a"} {
		words := strings.Fields(line)
		at := strings.Count(strings.Split(line, " --")[0], " ") + 1
		args := append(append(append([]string{"__complete"}, words[:at]...), "-n", server.NameServer()), append(words[at:], "")...)
		var out bytes.Buffer
		if Run(t.Context(), args, nil, &out, new(bytes.Buffer)); !strings.HasPrefix(out.String(), want+"\n:") {
			t.Errorf("%s: got %q, want %s", line, &out, want)
		}
	}
}
