package importer

import (
	"bytes"
	"testing"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

func TestAnImportedStoreVerifiesAndSurvivesABackup(t *testing.T) {
	w := busyApache(t)
	cfg := configFor(w, disktest.New())
	report, err := Run(t.Context(), cfg)
	must(t, err)
	found, err := store.Verify(t.Context(), cfg.Target, nil)
	must(t, err)
	if len(found.Faults) > 0 || found.Messages < report.Messages {
		t.Errorf("of %d messages, verify finds %+v", report.Messages, found)
	}
	var backup bytes.Buffer
	_, err = store.Backup(t.Context(), cfg.Target, &backup, nil)
	must(t, err)
	cfg.Target.FS = disktest.New()
	_, err = store.Restore(t.Context(), cfg.Target, &backup, nil)
	must(t, err)
	st, err := store.Open(cfg.Target)
	must(t, err)
	defer func() { must(t, st.Close()) }()
	imported{st, report, t}.expectBusy()
}
