package api

import (
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/doctor"
	"github.com/contrailmq/contrail/internal/lookup"
)

func listBrokers(c *call, _ *none) ([]admin.Broker, error) {
	brokers, err := c.admin.Brokers(c.ctx)
	return brokers, c.tolerate(err, len(brokers) > 0)
}

func listTrends(c *call, _ *none) ([]admin.Trend, error) {
	trends, err := c.admin.Trends(c.ctx)
	return trends, c.tolerate(err, len(trends) > 0)
}

type examination struct {
	Patience string `json:"patience" doc:"For how long messages may wait before that is a finding; 1m by default"`
}

type diagnosis struct {
	Findings   []doctor.Finding `json:"findings" doc:"The errors come first"`
	Brokers    int              `json:"brokers" doc:"How many were examined"`
	Groups     int              `json:"groups"`
	Incomplete bool             `json:"incomplete" doc:"Some broker was not examined"`
}

func examine(c *call, in *examination) (diagnosis, error) {
	patience, ok := lookup.ParseSpan(in.Patience)
	if in.Patience == "" {
		patience = doctor.DefaultPatience
	} else if !ok || patience == 0 {
		return diagnosis{}, invalidf("the patience %.60q is not a time above zero, such as 30s", in.Patience)
	}
	r, err := doctor.Examine(c.ctx, c.cluster, patience)
	return diagnosis{list(r.Findings), r.Brokers, r.Groups, r.Incomplete}, err
}
