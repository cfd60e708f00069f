package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/accounts"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	setAdmin    = "set CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY"
	createAdmin = setAdmin + " to create an administrator"
)

// Guarded reports whether the server refuses strangers.
func (s *Server) Guarded() bool { return s.guard.Enforcing() }

// newGuard gives a name server alone, which has no log, the administrator of its environment. With
// only a cluster secret it has none, and then takes changes from brokers alone.
func (cfg *Config) newGuard() *access.Guard {
	guard := &access.Guard{Cluster: cfg.Settings.Cluster, ClusterSecret: cfg.ClusterSecret, TrustsNetwork: cfg.AllowAnonymous, Log: cfg.Log}
	switch {
	case cfg.Role != RoleNameServer:
	case cfg.AdminKey != "":
		guard.Accounts = access.Fixed{cfg.admin()}
	case cfg.ClusterSecret != "":
		guard.Accounts = access.Fixed{}
	}
	return guard
}

func (cfg *Config) admin() control.Account {
	return control.Account{Name: cfg.AdminKey, Secret: cfg.AdminSecret, Admin: true}
}

// checkAccess finds what can be known before the data directory is opened.
func (cfg *Config) checkAccess() error {
	switch {
	case cfg.AdminKey != "" || cfg.AdminSecret != "":
		return accounts.Check(new(cfg.admin()))
	case cfg.ResetAdmin:
		return errors.New("--reset-admin needs the administrator; " + setAdmin)
	case cfg.Role == RoleNameServer:
		if cfg.ClusterSecret != "" {
			return nil
		}
		return cfg.checkUnguarded("set CONTRAIL_CLUSTER_SECRET")
	}
	if _, err := os.Stat(cfg.Settings.DataDir); cfg.FS == nil && errors.Is(err, os.ErrNotExist) {
		return cfg.checkUnguarded(createAdmin)
	}
	return nil
}

// checkUnguarded says why the server must not run without accounts, if it must not.
func (cfg *Config) checkUnguarded(fix string) error {
	switch s := &cfg.Settings; {
	case s.ACL || s.Authentication || s.Authorization:
		return fmt.Errorf("aclEnable, authenticationEnabled or authorizationEnabled is true, and there is no account; %s (a plain_acl.yml is then loaded with 'contrail user import')", fix)
	case !s.Bind.IsLoopback() && !cfg.AllowAnonymous:
		return fmt.Errorf("binding %v would give anybody who can connect full access; %s, or add --allow-anonymous if the network is trusted", s.Bind, fix)
	}
	return nil
}

// secureBroker runs before the first request. The environment makes only a first administrator: one
// that has gone stale must not undo a change of secret key, or a deletion.
func (s *Server) secureBroker(cfg *Config) error {
	if cfg.FS == nil {
		if err := closeToOthers(cfg.Settings.DataDir); err != nil {
			return err
		}
	}
	switch guarded := s.Guarded(); {
	case cfg.AdminKey == "" && !guarded:
		return cfg.checkUnguarded(createAdmin)
	case (!guarded || cfg.ResetAdmin) && s.broker.Grouped():
		s.deferAdmin(cfg)
		return nil
	case !guarded || cfg.ResetAdmin:
		return s.installAdmin(cfg)
	case cfg.AdminKey != "":
		if a := s.guard.Accounts.Account(cfg.AdminKey); a == nil || a.Secret != cfg.AdminSecret {
			cfg.Log.Warn("CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY match no account, and create none since there are accounts; --reset-admin would")
		}
	}
	if cfg.AllowAnonymous {
		cfg.Log.Warn("--allow-anonymous has no effect, since there are accounts")
	}
	return nil
}

func (s *Server) installAdmin(cfg *Config) error {
	err := s.broker.Accounts.Install(cfg.AdminKey, cfg.AdminSecret)
	s.guard.AuditStartUp("install the environment's administrator", "name="+cfg.AdminKey, err)
	return err
}

// closeToOthers makes private again the directories that hold secrets, which a copy may have opened.
func closeToOthers(dataDir string) error {
	for _, name := range []string{"commitlog", "state"} {
		dir := filepath.Join(dataDir, name)
		if info, err := os.Stat(dir); err == nil && info.Mode().Perm()&0o007 != 0 {
			if err := os.Chmod(dir, 0o700); err != nil {
				return fmt.Errorf("every user of this machine can read the data, secret keys included; run chmod 700 on it: %w", err)
			}
		}
	}
	return nil
}

// dialer is for the connections that the server makes to its peers.
func (cfg *Config) dialer() (d remoting.Dialer, err error) {
	if cfg.ClusterSecret != "" {
		d.Credentials = remoting.Credentials{AccessKey: access.PeerKey, SecretKey: string(cfg.ClusterSecret)}
	}
	if s := &cfg.Settings; s.DialTLS {
		d.TLS, err = s.DialFiles.Client(s.VerifyServers)
	}
	return d, err
}

// awaitedAccounts shuts strangers out of a group whose first leader has yet to log the administrator.
type awaitedAccounts struct{ access.Accounts }

func (a awaitedAccounts) AccountsVersion() uint64 { return a.Accounts.AccountsVersion() + 1 }

// deferAdmin leaves the environment's administrator to be installed when this replica leads.
func (s *Server) deferAdmin(cfg *Config) {
	logged := s.guard.Accounts
	s.guard.Accounts = awaitedAccounts{logged}
	reset := cfg.ResetAdmin
	s.adminDue.Store(new(func() error {
		if logged.AccountsVersion() != 0 && !reset {
			return nil
		}
		err := s.installAdmin(cfg)
		reset = reset && err != nil
		return err
	}))
}

// beginLead runs before a leader's other proposals.
func (s *Server) beginLead() error {
	if install := s.adminDue.Load(); install != nil {
		return (*install)()
	}
	return nil
}
