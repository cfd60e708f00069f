//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

var harms = []struct {
	name string
	// do returns what is left of a file that is not empty. Without it, the file is deleted.
	do func(t *trial, data []byte) []byte
}{
	{"deleted", nil},
	{"cut short", func(t *trial, data []byte) []byte { return data[:t.IntN(len(data))] }},
	{"flipped", func(t *trial, data []byte) []byte { data[t.IntN(len(data))] ^= 1 << t.IntN(8); return data }},
}

var numbers = regexp.MustCompile(`\d+`)

// generalize makes texts alike that differ only in the node's directory and in numbers.
func (n *node) generalize(text string) string {
	return numbers.ReplaceAllString(strings.ReplaceAll(text, n.dir+"/", ""), "N")
}

// harmEachFile starts the stopped lone node on copies of its directory, each with one file harmed.
func (t *trial) harmEachFile(want stored) error {
	n := t.nodes[0]
	n.settings = []string{"logRetentionBytes=0"}
	whole := n.dir + ".whole"
	if err := os.Rename(n.dir, whole); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(whole), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		log.Print("harming ", file)
		for _, h := range harms {
			data, err := os.ReadFile(filepath.Join(whole, file))
			if err == nil && len(data) == 0 && h.do != nil {
				continue
			}
			if err = cmp.Or(err, os.RemoveAll(n.dir), os.CopyFS(n.dir, os.DirFS(whole))); err != nil {
				return err
			}
			if path := filepath.Join(n.dir, file); h.do == nil {
				err = os.Remove(path)
			} else {
				err = os.WriteFile(path, h.do(t, data), 0o600)
			}
			if err != nil {
				return err
			}
			outcome, err := t.startHarmed(n, file, want)
			if n.kill(); err != nil {
				return fmt.Errorf("with %s %s: %w", file, h.name, err)
			}
			t.outcomes[fmt.Sprintf("%s %s: %s", n.generalize(file), h.name, outcome)]++
		}
		return nil
	})
}

// startHarmed demands all messages, or an error that names what is damaged. What the log can rebuild
// is no excuse.
func (t *trial) startHarmed(n *node, file string, want stored) (outcome string, err error) {
	part, _, _ := strings.Cut(file, "/")
	culprit := map[string]string{"FORMAT": file, "commitlog": filepath.Join(n.dir, file), "state": filepath.Join(n.dir, part)}[part]
	blames := func(text string) bool { return culprit != "" && strings.Contains(text, culprit) }
	t.launch(n, true)
	if err := t.await(recoveryLimit, func() error {
		if n.running() && !strings.Contains(n.logOf(n.process), "ready\n") {
			return errors.New("the node neither starts nor stops")
		}
		return nil
	}); err != nil {
		return "", err
	}
	if !n.running() {
		if words := lastWords(n.logOf(n.process)); !blames(words) || strings.HasPrefix(words, "panic:") {
			return "", violationf("the start failed with: %s", words)
		}
		return "start refused", nil
	}
	n.process.mayEnd.Store(false)
	ctx, cancel := context.WithTimeout(t.ctx, recoveryLimit)
	defer cancel()
	conn, err := remoting.Dial(ctx, n.addr(brokerPort))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	a := audit{ctx: ctx, conn: conn, blames: blames}
	if err := a.run(want); err != nil {
		return "", cmp.Or(context.Cause(t.ctx), err)
	}
	// A node does not start with a file of its log cut short or gone, and a bit lies in one message.
	if part == "commitlog" && len(a.withheld) > 1 {
		return "", violationf("%d messages are withheld, such as %+v", len(a.withheld), a.withheld[:2])
	}
	if a.refused {
		return "a read refused", nil
	}
	return "all served", nil
}

// audit reads from a broker as its clients do.
type audit struct {
	ctx     context.Context
	conn    *remoting.Client
	blames  func(text string) bool
	refused bool
	// withheld has the messages that a pull was refused.
	withheld []place
}

// run pulls every message, and searches for one in 50 by its key.
func (a *audit) run(want stored) error {
	pulled := make(map[place]int)
	for queue, end := range want.ends {
		at := queue
		for at.offset = end; at.offset > 0; at.offset-- {
			if _, retained := want.messages[place{at.topic, at.queue, at.offset - 1}]; !retained {
				break
			}
		}
		for at.offset < end {
			ids, err := a.ask(protocol.PullMessage, remoting.Fields{}.With("consumerGroup", "audit").With("topic", string(at.topic)).
				WithInt("queueId", int64(at.queue)).WithInt("queueOffset", at.offset).WithInt("maxMsgNums", 32).
				WithInt("sysFlag", protocol.PullHasSubscription).With("subscription", "*"))
			if err != nil {
				return fmt.Errorf("pulling %+v: %w", at, err)
			}
			if len(ids) == 0 {
				a.withheld = append(a.withheld, at)
				at.offset++
			}
			for _, id := range ids {
				pulled[at] = id
				at.offset++
			}
		}
	}
	for at, id := range pulled {
		if wanted, ok := want.messages[at]; ok && id != wanted || id < 0 {
			return violationf("%+v is served as message %d, and was %d", at, id, wanted)
		}
		if id%50 != 0 {
			continue
		}
		ids, err := a.ask(protocol.QueryMessage, remoting.Fields{}.With("topic", string(at.topic)).With("key", keyOf(id)).
			WithInt("maxNum", 1).WithInt("beginTimestamp", 0).WithInt("endTimestamp", math.MaxInt64))
		if err != nil {
			return fmt.Errorf("searching for message %d: %w", id, err)
		}
		if len(ids) > 0 && ids[0] != id {
			return violationf("the key of message %d finds %d", id, ids[0])
		}
	}
	return nil
}

// ask returns the ids of some messages, or none if the broker rightly refuses.
func (a *audit) ask(code remoting.Code, fields remoting.Fields) (ids []int, err error) {
	resp, err := a.conn.Call(a.ctx, remoting.NewRequest(code, fields, nil))
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(resp.Remark, "being rebuilt"):
		return a.ask(code, fields) // The broker has waited.
	case resp.Code != protocol.Success && a.blames(resp.Remark):
		a.refused = true
		return nil, nil
	case resp.Code != protocol.Success || len(resp.Body) == 0:
		return nil, violationf("the answer has code %d and no message: %s", resp.Code, resp.Remark)
	}
	for r, err := range message.Records(resp.Body) {
		if err != nil {
			return nil, violation{err}
		}
		id := idOf(r.Body())
		if key := r.Properties().Get(message.PropertyKeys); strings.TrimSpace(string(key)) != keyOf(id) {
			return nil, violationf("message %d is served with the key %q", id, key)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
