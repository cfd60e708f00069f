// Package sql92 holds a test that compares Contrail's SQL92 filters with Apache RocketMQ's, on
// generated pairs of filter and message. To try other pairs:
//
//	go test -count=1 ./sql92 -seed 7 -pairs 1000000
package sql92
