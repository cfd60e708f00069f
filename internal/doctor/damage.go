package doctor

import "github.com/contrailmq/contrail/internal/admin"

func (e *exam) examineData(b *admin.Broker) {
	if b.Data.Damaged > 0 {
		fix := "on its machine, 'contrail store verify' says which messages that touches; stop it and run 'contrail store salvage', or restore a backup; check the disk"
		if len(b.Replicas) > 0 {
			fix = "it is mended from its peers; check that disk"
		}
		e.found(Finding{Kind: Damaged, Severity: Error, Broker: b.Broker, Fix: fix},
			"%s has damage, where reads fail: %s", b.Broker, b.Data.Damage)
	}
	if b.Data.Repair != "" {
		e.found(Finding{Kind: ViewRepaired, Severity: Warning, Broker: b.Broker, Fix: "nothing was lost; check the disk"},
			"the last scrub of %s had a view rebuilt: %s", b.Broker, b.Data.Repair)
	}
}
