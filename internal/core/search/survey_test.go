package search

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// slowLog has a message at each position from 1 on, which takes a millisecond to read.
type slowLog struct {
	Store
	keys []string
	read int
}

func (l *slowLog) End() message.Position { return message.Position(len(l.keys) + 1) }

func (l *slowLog) ScanLog(scan store.Scan, visit func(keyindex.Candidate) bool, passed func(store.Progress) bool) error {
	for at := scan.Before - 1; at > 0; at-- {
		time.Sleep(time.Millisecond)
		l.read++
		m := message.Message{Topic: "T", Properties: message.AppendProperty(nil, message.PropertyKeys, l.keys[at-1])}
		r, err := message.ParseRecord(message.AppendRecord(nil, &m, &message.Placement{Position: at}))
		if err != nil {
			return err
		}
		if scan.Wants(&r, new(r.Properties().Labels())) {
			visit(keyindex.Candidate{Position: at})
		}
		if !passed(store.Progress{Position: at, Records: 1}) {
			break
		}
	}
	return nil
}

func TestASurveyReadsTheLogOnceForAllKeysAndAPageAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &slowLog{keys: slices.Repeat([]string{"hot"}, 2000)}
		log.keys[0], log.keys[700], log.keys[1999] = "Aa", "Aa BB Aa", "BB" // The two have one hash.
		service := Service{Store: log, AwaitAcknowledged: func() {}}
		var resumed *protocol.Survey
		hits := make(map[string][]message.Position)
		for done := false; !done; done = resumed == nil {
			began := time.Now()
			v, err := service.Survey(resumed)
			if err != nil {
				t.Fatal(err)
			}
			unfinished, err := v.Run(func() (err error) {
				for _, key := range []string{"Aa", "BB", "aa", "hot"} {
					hits[key], err = v.hits(key, log.End())
				}
				return err
			})
			text, _ := json.Marshal(unfinished)
			if resumed = nil; err != nil || json.Unmarshal(text, &resumed) != nil || time.Since(began) > pageTime {
				t.Fatalf("a request took %v: %v", time.Since(began), err)
			}
		}
		got := fmt.Sprint(hits["Aa"], hits["BB"], hits["aa"], len(hits["hot"]), hits["hot"][0], log.read)
		if want := "[701 1] [2000 701] [] 1001 1999 2000"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
