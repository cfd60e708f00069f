package classic

import (
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) describeUsers(req *request) (response, error) {
	users := []protocol.User{}
	name := req.OptionalText("name")
	for _, a := range s.Accounts.List(name) {
		if name == "" || a.Name == name {
			users = append(users, access.Describe(a))
		}
	}
	return withJSON(users)
}

func (s *session) changeUsers(req *request) (response, error) {
	var change protocol.UserChange
	if err := parseSecretBody(req.Body, &change); err != nil {
		return response{}, err
	}
	err := s.Accounts.Apply(&change)
	if fault.KindOf(err) == fault.NotFound { // Its code would be that of a broker that has failed.
		err = fault.Impossible.Wrap(err)
	}
	return response{}, err
}

// userBody is an account as mqadmin 5 knows it.
type userBody struct {
	Name     string `json:"username"`
	Password string `json:"password,omitempty"`
	Type     string `json:"userType"`
	Status   string `json:"userStatus"`
}

func describeUser(a *control.Account) userBody {
	return userBody{Name: a.Name, Type: pick(a.Admin, "Super", "Normal"), Status: pick(a.Disabled, "disable", "enable")}
}

func pick(set bool, yes, no string) string {
	if set {
		return yes
	}
	return no
}

// either returns nil for a word that is absent.
func either(field, word, yes, no string) (*bool, error) {
	switch {
	case word == "":
		return nil, nil
	case strings.EqualFold(word, yes), strings.EqualFold(word, no):
		return new(strings.EqualFold(word, yes)), nil
	}
	return nil, fault.Invalid.Errorf("%s is %.40q; use %s or %s", field, word, yes, no)
}

func (s *session) putUser(req *request) (_ response, err error) {
	var body userBody
	if err := parseSecretBody(req.Body, &body); err != nil {
		return response{}, err
	}
	change := protocol.UserChange{Operation: protocol.UpdateUserOp, Name: req.Text("username"), Secret: body.Password}
	if err := req.Err(); err != nil {
		return response{}, err
	}
	if req.Code == protocol.CreateUser {
		change.Operation = protocol.CreateUserOp
	}
	if change.Admin, err = either("userType", body.Type, "Super", "Normal"); err != nil {
		return response{}, err
	}
	if change.Disabled, err = either("userStatus", body.Status, "disable", "enable"); err != nil {
		return response{}, err
	}
	return response{}, s.Accounts.Apply(&change)
}

func deleteUser(field string) handler {
	return func(s *session, req *request) (response, error) {
		return response{}, s.Accounts.Delete(req.OptionalText(field))
	}
}

// getUser, like getACL, tells mqadmin of an unknown account by an empty body.
func (s *session) getUser(req *request) (response, error) {
	if a := s.Accounts.State.Account(req.Text("username")); a != nil {
		return withJSON(describeUser(a))
	}
	return response{}, req.Err()
}

func (s *session) listUsers(req *request) (response, error) {
	users := []userBody{}
	for _, a := range s.Accounts.List(req.OptionalText("filter")) {
		users = append(users, describeUser(a))
	}
	return withJSON(users)
}

func (s *session) sealAccounts(_ *access.Caller, req *protocol.AccountNames) (protocol.SealedAccounts, error) {
	sealed, err := s.Accounts.Seal(req.Names, s.Guard.ClusterSecret)
	return protocol.SealedAccounts{Sealed: sealed}, err
}

func (s *session) adoptAccounts(_ *access.Caller, req *protocol.SealedAccounts) (done, error) {
	return done{}, s.Accounts.Adopt(req.Sealed, s.Guard.ClusterSecret)
}
