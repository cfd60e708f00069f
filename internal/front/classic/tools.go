package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// operatorRoutes serves Apache's tools, and then Contrail's own.
var operatorRoutes = map[remoting.Code]route{
	protocol.GetAllTopics:           {permit.Account(), beside((*session).allTopics)},
	protocol.GetSystemTopics:        {permit.Account(), beside((*session).systemTopics)},
	protocol.GetAllGroups:           {permit.Account(), beside((*session).allGroups)},
	protocol.GetGroupConfig:         {permit.Group(access.Read, "group"), beside((*session).getGroup)},
	protocol.GetTopicGroups:         {onTopic(access.Read), beside((*session).topicGroups)},
	protocol.DeleteTopic:            {onTopic(access.Delete), beside((*session).deleteTopic)},
	protocol.DeleteGroup:            {permit.Group(access.Delete, "groupName"), beside((*session).deleteGroup)},
	protocol.GetBrokerConfig:        {permit.Cluster(access.Get), beside((*session).getSettings)},
	protocol.UpdateBrokerConfig:     {permit.Admin("change settings"), beside((*session).changeSettings)},
	protocol.GetTopicStats:          {onTopic(access.Read), beside((*session).topicStats)},
	protocol.GetConsumeStats:        {permit.Group(access.Read, "consumerGroup"), beside((*session).consumeStats)},
	protocol.GetBrokerConsumeStats:  {permit.Cluster(access.Get), beside((*session).brokerConsumeStats)},
	protocol.ResetOffsets:           {permit.Group(access.Update, "group").Audited("reset offsets"), beside((*session).resetOffsets)},
	protocol.GetConsumerConnections: {permit.Group(access.Read, "consumerGroup"), beside((*session).consumerConnections)},
	protocol.GetProducerConnections: {permit.Cluster(access.Get), beside((*session).producerConnections)},
	protocol.GetAllProducers:        {permit.Cluster(access.Get), beside((*session).allProducers)},
	protocol.GetRunningInfo:         {permit.Group(access.Get, "consumerGroup"), beside((*session).runningInfo)},
	protocol.ConsumeDirectly:        {permit.Group(access.Sub|access.Update, "consumerGroup").Audited("consume directly"), beside((*session).consumeDirectly)},
	protocol.GetRuntimeStats:        {permit.Cluster(access.Get), beside((*session).runtimeStats)},
	protocol.GetStatsItem:           {permit.Cluster(access.Get), beside((*session).statsItem)},

	protocol.ShowHoldings:  {permit.Cluster(access.Get), beside(inJSON((*session).showHoldings))},
	protocol.SealAccounts:  {permit.Admin("seal accounts for another broker"), beside(inJSON((*session).sealAccounts))},
	protocol.AdoptAccounts: {permit.Admin("adopt another broker's accounts"), beside(inJSON((*session).adoptAccounts))},

	protocol.ShowGroup:   {permit.Account(), beside(inJSON((*session).showGroup))},
	protocol.ListGroups:  {permit.Account(), beside(inJSON((*session).listGroups))},
	protocol.ShowTopic:   {permit.Account(), beside(inJSON((*session).showTopic))},
	protocol.ShowBroker:  {permit.Cluster(access.Get), beside(inJSON((*session).showBroker))},
	protocol.ShowRecent:  {permit.Cluster(access.Get), beside(inJSON((*session).showRecent))},
	protocol.ResetGroup:  {permit.Account().Audited("reset offsets"), beside(inJSON((*session).reset))},
	protocol.PauseGroup:  {permit.Account().Audited("pause or resume group"), beside(inJSON((*session).pauseGroup))},
	protocol.RemoveGroup: {permit.Account().Audited("delete group"), beside(inJSON((*session).removeGroup))},
	protocol.Unsubscribe: {permit.Account().Audited("forget subscription"), beside(inJSON((*session).unsubscribe))},
	protocol.ListPending: {permit.Account(), beside(inJSON((*session).listPending))},
	protocol.Settle:      {permit.Account().Audited("settle pending messages"), beside(inJSON((*session).settle))},
}
