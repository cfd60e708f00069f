package control_test

import "github.com/contrailmq/contrail/internal/control"

func init() {
	samples = append(samples, &control.Roster{Version: 3, Level: 1, Replicas: []control.Replica{
		{ID: 1 << 40, Number: 1, Addr: "mq1:10912", Role: control.Voter}, {ID: 7, Number: 2, Addr: "mq2:10912", Role: control.Joining},
		{ID: 8, Number: 3, Addr: "mq3:10912", Role: control.Learner},
	}, Master: 1 << 40, Sync: true, Waived: true, Former: []string{"mq4:10912"},
		Promotion: control.Promotion{Count: 1, Millis: 1_700_000_000_000, Node: 1 << 40},
	})
}
