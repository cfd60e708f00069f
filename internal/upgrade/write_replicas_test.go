package upgrade

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/server"
	"github.com/contrailmq/contrail/internal/store"
)

// peerPort is that of the nth replica in an archive.
func peerPort(n int) int { return 24912 + 20*n }

func peerAddr(n int) string { return fmt.Sprint("127.0.0.1:", peerPort(n)) }

func launchReplica(t *testing.T, n int, d *disktest.Disk, sets ...string) *process {
	return launch(t, server.Config{Settings: settings(t, append(sets, "stopDelaySeconds=0", fmt.Sprint("haListenPort=", peerPort(n)))...), FS: d})
}

func (p *process) sendKeyed(key string) {
	p.t.Helper()
	succeeds(p.t, append(p.command("send orders --key "+key), "body of "+key)...)
}

func writeGroup(t *testing.T, all files) {
	peers := []string{peerAddr(1), peerAddr(2), peerAddr(3)}
	var disks []*disktest.Disk
	var members []*process
	for i := range peers {
		disks = append(disks, disktest.New())
		members = append(members, launchReplica(t, i+1, disks[i], "replicaPeers="+strings.Join(peers, ";")))
	}
	leader := leaderOf(members...)
	leader.run("topic create orders --queues 1")
	leader.sendKeyed("on-all")
	members[2].stop()
	members[0].says("cluster status", "leader", "unreachable")
	members[0].sendKeyed("on-two")
	stopAll(members...)

	behind, err := store.Open(storeOn(t, disks[2]))
	check(t, err)
	check(t, behind.Close())
	need := behind.NeedToCatchUp()
	need.Peers = peers[:2]
	check(t, store.RequestCopy(storeOn(t, disks[2]), need))
	for i, d := range disks {
		all.add(t, fmt.Sprint("group/", i+1), d, dataDir)
	}
}

func writePair(t *testing.T, all files) {
	masters, slaves := disktest.New(), disktest.New()
	master := launchReplica(t, 4, masters, "brokerRole=SYNC_MASTER")
	asSlave := []string{"brokerRole=SLAVE", "namesrvAddr=" + master.ready().NameServerAddr().String()}
	slave := launchReplica(t, 5, slaves, asSlave...)
	leaderOf(master, slave)
	master.run("topic create orders --queues 1")
	master.sendKeyed("paired")
	stopAll(master, slave)
	all.add(t, "master", masters, dataDir)
	all.add(t, "slave", slaves, dataDir)

	slave = launchReplica(t, 5, slaves, asSlave...)
	slave.says("cluster promote --yes "+peerAddr(5), "promoted "+peerAddr(5))
	slave.stop()
	all.add(t, "promoted", slaves, dataDir)

	var backup bytes.Buffer
	_, err := store.Backup(t.Context(), storeOn(t, masters), &backup, nil)
	check(t, err)
	restored := disktest.New()
	_, err = store.Restore(t.Context(), storeOn(t, restored), &backup, nil)
	check(t, err)
	all.add(t, "restored", restored, dataDir)
}
