package api

import "github.com/contrailmq/contrail/internal/protocol"

// routes is every operation. All but the open ones need an account whenever there are any, and each
// broker then asks for the permissions that it does of any client. A GET changes nothing.
func routes() []*route {
	return []*route{
		once("GET /session", "showSession", "Say whether a login is needed, and who is logged in", showSession).open(),
		once("POST /session", "logIn", "Log in, for a cookie that lasts 12 hours", logIn).open(),
		once("POST /session/end", "logOut", "Log out", logOut).open(),

		once("GET /messages", "findMessages", "Find messages by id or key, or browse a topic; newest first", findMessages).showing(),
		stream("GET /messages/export", "exportMessages", "Export all that a search finds", exportMessages).showing(),
		once("GET /trails", "why", "Say what became of messages in each consumer group; oldest first", why).showing(),
		once("POST /redeliveries", "redeliver", "Send a message again, to one group", redeliver).showing(),

		once("GET /topics", "listTopics", "List the topics, by name", listTopics),
		once("POST /topics", "createTopic", "Create a topic on every broker", createTopic),
		once("GET /topics/{topic}", "showTopic", "Show a topic's settings, queues and groups", showTopic),
		once("POST /topics/{topic}/update", "updateTopic", "Change a topic's queues, access, retention or de-duplication", updateTopic),
		once("POST /topics/{topic}/delete", "deleteTopic", "Delete a topic with its messages and its groups' offsets", deleteTopic),
		once("POST /topics/{topic}/messages", "send", "Send a message", send).upTo(maxMessageBody),
		once("GET /topics/{topic}/message", "showMessageAt", "Show the message at an offset of a queue", showMessageAt).showing(),
		stream("GET /topics/{topic}/tail", "tail", "Follow the messages that arrive, without joining a group", tail),

		once("GET /groups", "listGroups", "List the consumer groups", listGroups),
		once("POST /groups", "createGroup", "Create a group on every broker", createGroup),
		once("GET /groups/{group}", "showGroup", "Show a group's lag, members and subscriptions", showGroup),
		once("POST /groups/{group}/update", "updateGroup", "Change how often a group's messages are retried", updateGroup),
		once("POST /groups/{group}/delete", "deleteGroup", "Delete a group that has no members", deleteGroup),
		once("POST /groups/{group}/pause", "pauseGroup", "Stop deliveries to a group", pauseGroup(true)),
		once("POST /groups/{group}/resume", "resumeGroup", "Resume deliveries to a group", pauseGroup(false)),
		once("POST /groups/{group}/reset", "resetGroup", "Move a group's offsets in a topic, or preview that", resetGroup),
		once("POST /groups/{group}/unsubscribe", "unsubscribe", "Forget a group's subscription to a topic, and its offsets there", unsubscribe),

		once("GET /groups/{group}/dead-letters", "listDeadLetters", "List what a group did not consume; newest first", listDeadLetters).showing(),
		stream("GET /groups/{group}/dead-letters/export", "exportDeadLetters", "Export what a group did not consume", exportDeadLetters).showing(),
		stream("POST /groups/{group}/dead-letters/redrive", "redrive", "Send them to the group again, oldest first", redrive).showing(),

		once("GET /timers", "listTimers", "List the delayed messages whose time has not come", timers.list),
		stream("GET /timers/export", "exportTimers", "Export that list", timers.export),
		stream("POST /timers/cancel", "cancelTimers", "Cancel delayed messages", timers.settle(protocol.SettleCancel)),
		once("GET /transactions", "listTransactions", "List the half messages that have no verdict", transactions.list),
		stream("GET /transactions/export", "exportTransactions", "Export that list", transactions.export),
		stream("POST /transactions/commit", "commitTransactions", "Commit transactions in their producers' stead", transactions.settle(protocol.SettleCommit)),
		stream("POST /transactions/rollback", "rollBackTransactions", "Roll transactions back in their producers' stead", transactions.settle(protocol.SettleRollBack)),

		once("GET /brokers", "listBrokers", "Show how the brokers and their replicas stand", listBrokers),
		once("GET /trends", "listTrends", "Show each broker's last hour of rates, latency, lag and disk use", listTrends),
		once("GET /doctor", "examine", "Say what is wrong in the cluster, and the fix", examine),

		once("GET /users", "listUsers", "List the accounts; one on which brokers differ comes once for each version", listUsers),
		once("POST /users", "createUser", "Create an account with no permissions", createUser),
		once("POST /users/{name}/update", "updateUser", "Change an account's secret key, status or rank", updateUser),
		once("POST /users/{name}/delete", "deleteUser", "Delete an account and its rules", deleteUser),
		once("POST /users/{name}/grant", "grant", "Add rules to an account", changeRules(protocol.GrantOp)),
		once("POST /users/{name}/revoke", "revoke", "Take actions out of an account's rules on exactly these resources", changeRules(protocol.RevokeOp)),
	}
}
