//go:build unix

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contrailmq/contrail/internal/secure/securetest"
)

// as runs a shell command with an account's keys, and checks its status and a part of its output.
func (n *node) as(name, secret, command string, status int, part string) (stdout string) {
	n.Helper()
	stdout, stderr := n.start("env", accessKeys(name, secret, "sh", "-c", command)...).exit(status)
	if !strings.Contains(stdout+stderr, part) {
		n.Errorf("%s: %q is missing from:\n%s%s", command, part, stdout, stderr)
	}
	return strings.TrimSpace(stdout)
}

func accessKeys(name, secret string, command ...string) []string {
	return append([]string{"CONTRAIL_ACCESS_KEY=" + name, "CONTRAIL_SECRET_KEY=" + secret}, command...)
}

func (n *node) serveGuarded(flags ...string) *process {
	n.Helper()
	p := n.start("env", append(accessKeys("root", "root-secret", "contrail", "serve", "--port-offset", strconv.Itoa(n.offset),
		"--set", "maxHashSlotNum=1000", "--set", "diskSpaceWarningLevelRatio=100"), flags...)...)
	p.await(p.stdout, "by account only")
	p.await(p.stdout, "Try:")
	return p
}

func TestAccountsAreManagedAndOutliveAKill(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	srv := n.serveGuarded()
	root := func(command string, status int, part string) string {
		t.Helper()
		return n.as("root", "root-secret", command, status, part)
	}
	n.as("", "", "contrail send orders m", 1, "CONTRAIL_ACCESS_KEY")
	n.as("", "", "contrail why order-1", 3, "CONTRAIL_ACCESS_KEY")
	n.as("root", "", "contrail user list", 2, "set both")
	secret := root("contrail user create shop", 0, "shown only now")
	root("contrail user create shop", 1, "exists already")
	n.as("shop", secret, "contrail send orders m", 1, `no Pub permission on "Topic:orders"`)
	root("contrail user grant shop publish topic:orders", 2, "not an action")
	root("contrail user grant shop pub,get 'topic:orders*' --from 127.0.0.0/8", 0, "on broker-a")
	root("contrail user grant shop all topic:orders-eu --deny && contrail user show shop", 0,
		"shop: user\n  allow Pub,Get on Topic:orders* from 127.0.0.0/8\n  deny  All on Topic:orders-eu\n")
	root("contrail user revoke shop pub topic:orders", 1, "no such rule")
	n.as("shop", secret, "contrail send orders paid --key k && contrail why k", 0, "there may be others")
	root("contrail send payroll paid --key hidden", 0, "")
	n.as("shop", secret, "contrail why hidden", 1, "never stored in those topics")
	n.as("shop", secret, "contrail find hidden", 1, "only topics that the account shop may read")
	n.as("shop", secret, "contrail group list", 0, "no groups that the account shop may see")
	n.as("shop", secret, "contrail redeliver k --group billing", 1, "no Sub or Update permission")
	n.as("shop", secret, "contrail user list", 1, "Cluster:DefaultCluster")

	file := "accounts:\n- accessKey: billing\n  secretKey: 012345\n  whiteRemoteAddress: '*'\n  topicPerms: [orders=SUB]\n"
	if err := os.WriteFile(filepath.Join(n.dir, "plain_acl.yml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	root("contrail user import plain_acl.yml --dry-run --json", 0, `{"name":"billing","admin":false,`)
	root("contrail user update shop --new-secret --json", 0, `{"brokers":["broker-a"],"name":"shop","result":"updated","secret":"`)
	root("contrail user import plain_acl.yml", 0, "line 4: whiteRemoteAddress is left out")
	root("echo changed | contrail user update shop --secret-stdin", 0, "updated shop")
	srv.signal(syscall.SIGKILL)
	srv.exit(-1)

	n.serve()
	n.as("billing", "012345", "contrail tail orders --from-start --limit 1", 0, "paid")
	n.as("shop", secret, "contrail find k", 3, "secret key is not its own")
	n.as("shop", "changed", "contrail find k", 0, "paid")
	root("contrail user delete shop", 2, "add --yes")
	root("contrail user list", 0, "\nshop     user               2  broker-a")
	root("contrail user delete shop --yes && contrail user list --json", 0, `{"name":"root","admin":true,"disabled":false,"rules":[],"brokers":["broker-a"]}`)
	root("contrail user show shop", 1, "no account")

	if err := filepath.WalkDir(filepath.Join(n.dir, "contrail-data"), func(path string, entry fs.DirEntry, err error) error {
		if info, infoErr := entry.Info(); infoErr == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}); err != nil {
		t.Error(err)
	}
}

func TestCommandsSpeakTLS(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	securetest.Issue(t, n.dir)
	n.serveGuarded("--set", "tls.server.mode=enforcing", "--set", "tls.server.certPath=cert.pem", "--set", "tls.server.keyPath=key.pem",
		"--set", "tls.server.need.client.auth=require", "--set", "tls.server.trustCertPath=cert.pem")
	const all = " --tls-ca cert.pem --tls-cert cert.pem --tls-key key.pem"
	n.as("root", "root-secret", "contrail send orders m", 1, "add --tls")
	n.as("root", "root-secret", "contrail send orders m --tls", 1, "--tls-ca")
	n.as("root", "root-secret", "contrail send orders m --tls-ca cert.pem", 1, "--tls-cert")
	n.as("root", "root-secret", "contrail send orders paid --key k"+all+" && contrail find k"+all, 0, "paid")
	n.as("root", "root-secret", "contrail bench send --count 500"+all, 0, "500")
}
