package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

type handler func(*session, *request) (response, error)

// route serves one request code, for callers who meet its need.
type route struct {
	need   permit.Need
	handle handler
}

// routeOf has a route for every code: one that is in no table is refused as unsupported.
func routeOf(code remoting.Code) route {
	for _, table := range [...]map[remoting.Code]route{routes, operatorRoutes, replicaRoutes} {
		if r, ok := table[code]; ok {
			return r
		}
	}
	return route{permit.Account(), (*session).unsupported}
}

// maxDetached is the largest request that is copied, to run beside the reader. A larger one runs in
// the reader's buffer, which counts against the budget.
const maxDetached = 16 << 10

// beside runs a handler beside the reader.
func beside(handle handler) handler {
	return func(s *session, req *request) (response, error) {
		own, run := req, s.conn.Do
		if req.Size() <= maxDetached {
			own, run = req.detach(), s.conn.Go
		}
		run(func() {
			// It may have waited here for as long as its peer chose not to read.
			if err := own.need.Check(own.caller, own.Command.Fields); err != nil {
				own.need.Audit(own.caller, own.Command, err)
				s.turnAway(&own.Header, err)
			} else {
				s.serve(handle, own)
			}
		})
		return response{later: true, moved: true}, nil
	}
}

func onTopic(actions access.Actions) permit.Need { return permit.Topic(actions, "topic") }

func onPlace(actions access.Actions) permit.Need {
	return onTopic(actions).And(permit.Group(actions, "consumerGroup"))
}

// routes, [operatorRoutes] and [replicaRoutes] have all requests but sends and verdicts. Where the need is
// [permit.Account], as for those two, the handler asks the caller about each topic and group that it meets.
var routes = map[remoting.Code]route{
	protocol.PullMessage:          {permit.Account(), (*session).pull},
	protocol.LitePullMessage:      {permit.Account(), (*session).pull},
	protocol.Heartbeat:            {permit.Account(), (*session).heartbeat},
	protocol.UnregisterClient:     {permit.Account(), (*session).unregister},
	protocol.GetConsumerList:      {permit.Group(access.Read, "consumerGroup"), (*session).listMembers},
	protocol.CheckClientConfig:    {permit.Account(), (*session).checkSubscription},
	protocol.LockQueues:           {permit.Account(), (*session).lock},
	protocol.UnlockQueues:         {permit.Account(), (*session).unlock},
	protocol.QueryConsumerOffset:  {onPlace(access.Read), (*session).queryOffset},
	protocol.UpdateConsumerOffset: {onPlace(access.Sub | access.Update), (*session).commitOffset},
	protocol.SendReply:            {permit.Account(), (*session).reply},
	protocol.SendReplyV2:          {permit.Account(), (*session).reply},
	protocol.SendBack:             {permit.Group(access.Sub, "group"), beside((*session).sendBack)},
	protocol.RecallMessage:        {onTopic(access.Pub), beside((*session).recall)},
	protocol.GetMaxOffset:         {onTopic(access.Read), beside((*session).queueBound)},
	protocol.GetMinOffset:         {onTopic(access.Read), beside((*session).queueBound)},
	protocol.SearchOffsetByTime:   {onTopic(access.Read), beside((*session).offsetAtTime)},
	protocol.GetEarliestStoreTime: {onTopic(access.Read), beside((*session).earliestTime)},
	protocol.QueryMessage:         {permit.Messages("topic"), beside(lookups.take(timed((*session).query)))},
	protocol.ViewMessageByID:      {permit.Account(), beside(lookups.take(timed((*session).view)))},
	protocol.Find:                 {permit.Account(), beside(scans.take(timed((*session).find)))},
	protocol.Why:                  {permit.Account(), beside(scans.take(inJSON((*session).why)))},
	protocol.Redeliver:            {permit.Account().Audited("redeliver"), beside(inJSON((*session).redeliver))},
	protocol.UpdateTopic:          {onTopic(access.Create | access.Update), beside((*session).putTopic)},
	protocol.UpdateGroup:          {permit.Account().Audited("create or update group"), beside((*session).putGroup)},
	protocol.GetTopicConfig:       {onTopic(access.Read), (*session).getTopic},

	protocol.DescribeUsers:      {permit.Cluster(access.Get), beside((*session).describeUsers)},
	protocol.ChangeUsers:        {permit.Admin("change accounts"), beside((*session).changeUsers)},
	protocol.CreateUser:         {permit.Admin("create account"), beside((*session).putUser)},
	protocol.UpdateUser:         {permit.Admin("update account"), beside((*session).putUser)},
	protocol.DeleteUser:         {permit.Admin("delete account"), beside(deleteUser("username"))},
	protocol.GetUser:            {permit.Cluster(access.Get), beside((*session).getUser)},
	protocol.ListUsers:          {permit.Cluster(access.Get), beside((*session).listUsers)},
	protocol.CreateACL:          {permit.Admin("set rules"), beside((*session).putACL)},
	protocol.UpdateACL:          {permit.Admin("set rules"), beside((*session).putACL)},
	protocol.DeleteACL:          {permit.Admin("delete rules"), beside((*session).deleteACL)},
	protocol.GetACL:             {permit.Cluster(access.Get), beside((*session).getACL)},
	protocol.ListACLs:           {permit.Cluster(access.Get), beside((*session).listACLs)},
	protocol.UpdatePlainAccount: {permit.Admin("create or update account"), beside((*session).putPlainAccount)},
	protocol.DeletePlainAccount: {permit.Admin("delete account"), beside(deleteUser("accessKey"))},
	protocol.GetPlainVersion:    {permit.Cluster(access.Get), beside((*session).plainVersion)},
	protocol.UpdateWhitelist:    {permit.Admin("set whitelist"), (*session).refuseWhitelist},
}
