package grpcfront

import (
	"crypto/hmac"
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/rpc"
)

const secret = "a-secret-key-of-some-length"

// signed spells the header as Java does with the verb %X, and as Go and Python do with %x.
func (u *user) signed(key, secret, verb string) *user {
	const now = "20260102T150405Z"
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(now))
	return u.with(rpc.HeaderDateTime, now, rpc.HeaderAuthorization,
		fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature="+verb, key, mac.Sum(nil)))
}

// account gives an account exactly the rules, each an action and a resource.
func (r *rig) account(name string, rules ...string) *user {
	r.t.Helper()
	if !r.Guard.Enforcing() {
		check(r.t, r.Accounts.Install("administrator", secret))
	}
	check(r.t, r.Accounts.Edit(name, func(a *control.Account, _ bool) error {
		a.Secret, a.Rules = secret, nil
		for _, text := range rules {
			action, resource, _ := strings.Cut(text, " ")
			rule, err := access.ParseRule(protocol.Rule{Resource: resource, Actions: []string{action}})
			check(r.t, err)
			a.Rules = append(a.Rules, rule)
		}
		return nil
	}))
	return r.signed(name, secret, "%X")
}

func TestEachClientsSignatureIsRead(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.signed("", "", "%x").send("Python signs with no key")
		r.account("producer", "Pub Topic:T").send("a")
		r.signed("producer//Rocketmq", secret, "%x").send("b")
		r.wants(r.trySend(draft("c")).Status, rpc.Code_UNAUTHORIZED, "not signed")
		r.wants(r.signed("producer", "wrong", "%X").trySend(draft("d")).Status, rpc.Code_UNAUTHORIZED, "secret key")
		r.wants(r.signed("stranger", secret, "%X").trySend(draft("e")).Status, rpc.Code_UNAUTHORIZED, "secret key")
	})
}

func TestEveryMethodNeedsItsPermission(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		half, handle := r.send("half", inTransaction), handleOf(r.receives("a")[0])
		pub, sub, joins := []string{"Pub Topic:T"}, []string{"Sub Topic:T", "Sub Group:G"}, []string{"Sub Group:G"}
		methods := map[string]struct {
			needs []string
			call  func(*user) *rpc.Status
		}{
			"QueryRoute":     {pub, func(u *user) *rpc.Status { return u.route("T", nil).Status }},
			"SendMessage":    {pub, func(u *user) *rpc.Status { return u.trySend(draft("b")).Status }},
			"EndTransaction": {pub, func(u *user) *rpc.Status { return u.end(half, rpc.TransactionResolution_ROLLBACK) }},
			"RecallMessage": {pub, func(u *user) *rpc.Status {
				return invoke[rpc.RecallMessageResponse](u, "RecallMessage", &rpc.RecallMessageRequest{Topic: topicT}).Status
			}},
			"Heartbeat": {joins, (*user).heartbeat},
			"Telemetry": {joins, func(u *user) *rpc.Status { return u.introduce(subscribing(rpc.Language_JAVA, "")).next().Status }},
			"NotifyClientTermination": {joins, func(u *user) *rpc.Status {
				return invoke[rpc.NotifyClientTerminationResponse](u, "NotifyClientTermination", &rpc.NotifyClientTerminationRequest{Group: groupG}).Status
			}},
			"QueryAssignment":                 {sub, func(u *user) *rpc.Status { return u.assignment().Status }},
			"AckMessage":                      {sub, func(u *user) *rpc.Status { return u.ack(handle).Status }},
			"ChangeInvisibleDuration":         {sub, func(u *user) *rpc.Status { return u.change(handle, time.Hour).Status }},
			"ForwardMessageToDeadLetterQueue": {sub, func(u *user) *rpc.Status { return u.forward(handle) }},
			"ReceiveMessage": {sub, func(u *user) *rpc.Status {
				status, _ := u.tryReceive(u.context(), asking())
				return status
			}},
			"SyncLiteSubscription": {nil, func(u *user) *rpc.Status {
				return invoke[rpc.SyncLiteSubscriptionResponse](u, "SyncLiteSubscription", new(rpc.SyncLiteSubscriptionRequest)).Status
			}},
		}
		expect(t, "the methods of the service", rpc.File_contrail_messaging_proto.Services().Get(0).Methods().Len(), len(methods))
		for name, m := range methods {
			expect(t, name+" with all that it needs is refused", m.call(r.account("member", m.needs...)).Code == rpc.Code_UNAUTHORIZED, false)
			expect(t, name+" unsigned", m.call(r.user).Code, rpc.Code_UNAUTHORIZED)
			for i, lacking := range m.needs {
				expect(t, name+" without "+lacking, m.call(r.account("member", append(m.needs[:i:i], m.needs[i+1:]...)...)).Code, rpc.Code_UNAUTHORIZED)
			}
		}
	})
}

func TestAWaitingReceiveGetsNothingOnceItsPermissionIsGone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		reader, admin := r.account("reader", "Sub Topic:T", "Sub Group:G"), r.signed("administrator", secret, "%X")
		time.AfterFunc(time.Second, func() {
			r.account("reader", "Sub Group:G")
			admin.send("a")
		})
		status, got := reader.tryReceive(reader.context(), asking(waiting(time.Minute)))
		r.wants(status, rpc.Code_UNAUTHORIZED, "Topic:T")
		expect(t, "messages", len(got), 0)
		pass(0) // The wait may have ended before the send.
		admin.receives("a")
	})
}
