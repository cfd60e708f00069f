//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"

	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

var protectionBound = &bound{ratio: true, method: func(*options) string {
	return "Signed and TLS sends are compared with plain ones to a second Contrail, which has no accounts. " +
		"The generator signs and encrypts on the same cores, so the change includes a client's share."
}}

// protected is the pipelined workload with signatures, TLS or both.
func protected(name, title string, signed, encrypted bool) *workload {
	guarded := &peer{name: "contrail", stores: true, launch: func(ctx context.Context, b *benchmark, dir string, stage stage) (s *server, err error) {
		if signed {
			s, err = launchWithAccount(ctx, b, dir, stage)
		} else {
			s, err = launchContrail(ctx, b, dir, stage)
		}
		if err == nil && encrypted {
			s.broker.Dialer.TLS = &tls.Config{InsecureSkipVerify: true} // The certificate is self-signed.
		}
		return s, err
	}}
	return &workload{
		name: name, title: fmt.Sprintf("%s: %v", title, loadgen.Pipelined), stage: coldStart, bound: protectionBound, optional: true,
		coldTurn: func(ctx context.Context, b *benchmark, plain *peer) (outcome, error) {
			return b.compare(ctx, [2]*peer{guarded, plain})
		},
	}
}

// launchWithAccount signs as an ordinary user, since an administrator's requests skip the rules.
func launchWithAccount(ctx context.Context, b *benchmark, dir string, stage stage) (*server, error) {
	admin := remoting.Credentials{AccessKey: "admin", SecretKey: rand.Text()}
	s, err := launchContrailAs(ctx, b, dir, stage, admin)
	if err != nil {
		return nil, err
	}
	user := protocol.User{Name: "bench", Secret: rand.Text(), Rules: []protocol.Rule{{Resource: "Topic:" + topicName, Actions: []string{"All"}}}}
	s.broker.Dialer.Credentials = remoting.Credentials{AccessKey: user.Name, SecretKey: user.Secret}
	if err := importUser(ctx, remoting.Dialer{Credentials: admin}, s.broker.Addr, user); err != nil {
		return nil, errors.Join(err, s.kill())
	}
	return s, nil
}

func importUser(ctx context.Context, admin remoting.Dialer, addr string, user protocol.User) error {
	body, err := json.Marshal(protocol.UserChange{Operation: protocol.ImportOp, Users: []protocol.User{user}})
	if err != nil {
		return err
	}
	client, err := admin.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer client.Close()
	resp, err := client.Call(ctx, remoting.NewRequest(protocol.ChangeUsers, nil, body))
	if err == nil && resp.Code != protocol.Success {
		return errors.New(resp.Remark)
	}
	return err
}

// compare gives the first peer's rate, with the second's as its baseline. Each has two turns, in
// mirrored order, so that a drift in speed favours neither.
func (b *benchmark) compare(ctx context.Context, sides [2]*peer) (total outcome, err error) {
	var servers [2]*server
	for i, p := range sides {
		if servers[i], err = b.start(ctx, p, asyncFlush); err != nil {
			return total, err
		}
		defer func() { err = errors.Join(err, servers[i].discard()) }()
		if err := b.warmUp(ctx, servers[i]); err != nil {
			return total, err
		}
	}
	var rates [2]float64
	for _, i := range []int{0, 1, 1, 0} {
		syscall.Sync()
		sent, err := b.send(ctx, servers[i], servers[i].topic, loadgen.Pipelined, b.oneTurn())
		if err = errors.Join(err, servers[i].settle(ctx)); err != nil {
			return total, err
		}
		rates[i] += sent.Rate() / 2
		total.Done += sent.Done
		total.Refused.Add(sent.Refused...)
	}
	total.figure, total.baseline = rates[0], rates[1]
	return total, nil
}
