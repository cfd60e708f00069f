package classic

import (
	"encoding/json"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/accounts"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/plainacl"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

var errWhitelist = fault.Unsupported.Errorf("Contrail lets no address in without a signature; " +
	"give the client an account, and limit that to its addresses with 'contrail user grant --from'")

// putPlainAccount serves mqadmin 4's updateAclConfig, which leaves alone the fields that it omits.
func (s *session) putPlainAccount(req *request) (response, error) {
	name := req.Text("accessKey")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	if req.OptionalText("whiteRemoteAddress") != "" {
		return response{}, errWhitelist
	}
	return response{}, s.Accounts.Edit(name, func(a *control.Account, _ bool) error {
		if secret := req.OptionalText("secretKey"); secret != "" {
			a.Secret = control.Secret(secret)
		}
		a.Admin = req.BoolOr("admin", a.Admin)
		for _, part := range plainacl.Parts() {
			if text := req.OptionalText(part.Field); text != "" {
				if err := replacePart(a, part, text); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func replacePart(a *control.Account, part plainacl.Part, text string) error {
	texts, err := part.Rules(text)
	if err != nil {
		return fault.Invalid.Wrap(err)
	}
	rules, err := accounts.ParseRules(a.Name, texts)
	a.Rules = append(slices.DeleteFunc(a.Rules, func(r control.Rule) bool { return string(r.Kind) == part.Kind && r.Default == part.Default }), rules...)
	return err
}

// plainVersion gives the number of accounts and the time of the latest change to one, where Apache
// has the version of a file.
func (s *session) plainVersion(*request) (response, error) {
	var version protocol.DataVersion
	for _, a := range s.Accounts.List("") {
		version.Counter, version.Timestamp = version.Counter+1, max(version.Timestamp, a.ChangedMillis)
	}
	text, err := json.Marshal(version)
	return response{fields: remoting.Fields{}.With("version", string(text)).With("allAclFileVersion", `{"accounts":`+string(text)+"}").
		With("clusterName", s.Guard.Cluster).With("brokerName", s.BrokerName).With("brokerAddr", s.Addr.String())}, err
}

func (s *session) refuseWhitelist(*request) (response, error) { return response{}, errWhitelist }
