//go:build unix

package main

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestTenThousandQueuesFitTheDefaultLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	const topics, queues = 10, 1000
	n := newNode(t)
	var conn *remoting.Client
	serve := func() *process {
		// Segments of 4 KiB make more files than may be open.
		srv := n.start("sh", "-c", `ulimit -n 1024 && exec contrail serve "$@"`, "sh", "--port-offset", strconv.Itoa(n.offset),
			"--set", "mappedFileSizeCommitLog=4KiB", "--set", "defaultTopicQueueNums=1000",
			"--set", "maxHashSlotNum=1000", "--set", "diskSpaceWarningLevelRatio=100")
		srv.await(srv.stdout, "Try:")
		var err error
		if conn, err = remoting.Dial(t.Context(), fmt.Sprint("127.0.0.1:", 10911+n.offset)); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		return srv
	}
	call := func(code remoting.Code, queue int, fields remoting.Fields, body []byte) []byte {
		fields = fields.With("topic", fmt.Sprint("T", queue/queues)).WithInt("queueId", int64(queue%queues))
		r, err := conn.Call(t.Context(), remoting.NewRequest(code, fields, body))
		if err != nil || r.Code != protocol.Success {
			t.Fatalf("request %d for queue %d: %+v, %v", code, queue, r, err)
		}
		return r.Body
	}
	body := func(queue int) string { return strconv.Itoa(queue) + strings.Repeat(".", 200) }

	srv := serve()
	for q := range topics * queues {
		call(protocol.SendMessage, q, remoting.Fields{}.With("defaultTopic", message.TemplateTopic).
			WithInt("defaultTopicQueueNums", queues).WithInt("bornTimestamp", 1), []byte(body(q)))
	}
	srv.signal(syscall.SIGKILL)
	srv.exit(-1)

	serve()
	for q := range topics * queues {
		pulled := call(protocol.PullMessage, q, remoting.Fields{}.With("consumerGroup", "G").WithInt("queueOffset", 0).
			WithInt("maxMsgNums", 32).WithInt("sysFlag", protocol.PullHasSubscription).With("subscription", "*"), nil)
		if r, err := message.ParseRecord(pulled); err != nil || string(r.Body()) != body(q) || len(r.Bytes()) != len(pulled) {
			t.Fatalf("queue %d has %q: %v", q, pulled, err)
		}
	}
}
