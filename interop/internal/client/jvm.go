package client

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/process"
)

//go:embed driver/*.java
var driverSource embed.FS

// jvmFlags suit short runs on a small machine, and fix the time zone in which
// Java reads ConsumerConfig.Timestamp.
var jvmFlags = []string{"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"}

// A jvm is a running driver.
type jvm = process.Driver[event]

// An event has one of its fields.
type event struct {
	Received *Record  `json:"received"`
	Assigned *[]Queue `json:"assigned"`
}

func (e event) tell(listener Listener) {
	if e.Received != nil {
		listener.Received(*e.Received)
	} else {
		listener.Assigned(*e.Assigned)
	}
}

// compileDriver builds the driver against an installation, and returns a class
// path of both.
func compileDriver(ctx context.Context, in apache.Installation, dir string) (string, error) {
	if err := os.CopyFS(dir, driverSource); err != nil {
		return "", err
	}
	classes := filepath.Join(dir, "driver")
	sources, err := filepath.Glob(filepath.Join(classes, "*.java"))
	if err != nil {
		return "", err
	}
	javac := exec.CommandContext(ctx, "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", in.Classpath())
	javac.Args = append(javac.Args, sources...)
	if output, err := javac.CombinedOutput(); err != nil {
		return "", fmt.Errorf("javac: %w\n%s", err, output)
	}
	return classes + string(os.PathListSeparator) + in.Classpath(), nil
}

func startJVM(ctx context.Context, in apache.Installation, dir string, flags []string) (*jvm, error) {
	classpath, err := compileDriver(ctx, in, dir)
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(filepath.Join(toolsHome(dir), "conf"), os.DirFS(filepath.Join(in.Home, "conf"))); err != nil {
		return nil, err
	}
	cmd := in.Java(context.WithoutCancel(ctx), dir, jvmFlags...)
	cmd.Args = append(append(cmd.Args, flags...), "-cp", classpath, "Driver")
	cmd.Env = append(cmd.Env, "ROCKETMQ_HOME="+toolsHome(dir))
	return process.StartDriver[event](cmd, filepath.Join(dir, "driver.out"))
}
