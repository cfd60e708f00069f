package control_test

import "github.com/contrailmq/contrail/internal/control"

func init() {
	samples = append(samples, &control.Roster{Version: 3, Level: 1, Replicas: []control.Replica{
		{ID: 1 << 40, Number: 1, Addr: "mq1:10912", Role: control.Voter}, {ID: 7, Number: 2, Addr: "mq2:10912", Role: control.Joining},
	}})
}
