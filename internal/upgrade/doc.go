// Package upgrade has only tests: that this release opens the data directories of every earlier one.
//
// Each archive in testdata was written by the release that introduced its format, and is never
// changed. A release that raises the format adds its own, with a test of what is in it:
//
//	go test ./internal/upgrade -run TestWriteArchive -write
//
// An archive holds these, written on a disk in memory:
//
//	lone, lone.backup    a broker with its whole log, which has had a crash and a salvage
//	trimmed              one whose pending and leased messages have outlived their log
//	trimming             the same, killed before the trim reached its state
//	imported             one made from a store in Apache RocketMQ's format
//	options              one with the settings of topics, groups and accounts that the others lack
//	group/1, 2, 3        a replica group, whose third member waits for a copy
//	master, slave        a pair
//	promoted, restored   that slave after a promotion, and that master's backup after a restore
//
// All before the group were written under a fake clock, in the first hours of the year 2000.
package upgrade
