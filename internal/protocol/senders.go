package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// FollowsRoutes reports whether a request is from Contrail's own client or tools, which ask for
// routes again after any refusal. Apache's do so only every 30 s.
func FollowsRoutes(req *remoting.Header) bool {
	return req.Language == remoting.LanguageGo && req.Version == remoting.Version
}

// IgnoresAnswer reports whether a request is one that Apache's Go client means to be one-way, and does not mark.
func IgnoresAnswer(req *remoting.Header) bool {
	return (req.Code == UpdateConsumerOffset || req.Code == EndTransaction) && req.Language == remoting.LanguageGo && !FollowsRoutes(req)
}
