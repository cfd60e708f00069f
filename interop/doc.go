// Package interop holds the scenarios in which RocketMQ's official clients,
// unmodified, use the contrail binary. With INTEROP_BROKER=apache the same
// scenarios run against Apache RocketMQ; see README.md.
package interop
