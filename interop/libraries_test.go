package interop

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// A library is an official client. A Java one starts its JVM when first used.
type library struct {
	name string
	jvm  func() (*client.Java, error) // nil for Go
}

// Java picks its header encoding once for each JVM.
const binaryHeaders = "-Drocketmq.serialize.type=ROCKETMQ"

var (
	golang      = library{name: "go"}
	java4       = javaLibrary("java4", "4.9.8")
	java5       = javaLibrary("java5", "5.5.0")
	java4Binary = javaLibrary("java4-binary", "4.9.8", binaryHeaders)
	java5Binary = javaLibrary("java5-binary", "5.5.0", binaryHeaders)

	libraries     = []library{golang, java4, java5}
	javaLibraries = []library{java4, java5}
)

func javaLibrary(name, version string, flags ...string) library {
	return library{name: name, jvm: sync.OnceValues(func() (*client.Java, error) {
		java, err := client.StartJava(context.Background(), version, filepath.Join(run.dir, name), flags...)
		if err == nil {
			closeAfterRun(java.Close)
		}
		return java, err
	})}
}

func (l library) isGo() bool { return l.jvm == nil }

func (l library) java(t *testing.T) *client.Java {
	t.Helper()
	java, err := l.jvm()
	check(t, err)
	return java
}

func (l library) client(t *testing.T) client.Client {
	t.Helper()
	if l.isGo() {
		return client.Go{}
	}
	return l.java(t)
}

// each runs a scenario once for each library, all in parallel.
func each(t *testing.T, libs []library, scenario func(*testing.T, library)) {
	for _, lib := range libs {
		t.Run(lib.name, func(t *testing.T) {
			t.Parallel()
			scenario(t, lib)
		})
	}
}

// eachShared runs a scenario once for each library, with a scene of its own on
// the shared broker.
func eachShared(t *testing.T, libs []library, queues int, scenario func(*scene, library)) {
	t.Parallel()
	each(t, libs, func(t *testing.T, lib library) { scenario(sharedNode(t).newScene(t, queues), lib) })
}
