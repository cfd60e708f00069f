package apache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/contrailmq/contrail/interop/internal/cache"
)

// The releases of the name server and broker that this package runs.
const (
	Version  = "5.5.0" // the default
	Version4 = "4.9.5"
)

// ErrNoToolchain is wrapped by errors that come of a missing java or mvn.
var ErrNoToolchain = errors.New("a JDK (11 or later) and Maven are needed")

// CheckToolchain reports whether java, javac and mvn are on the path.
func CheckToolchain() error {
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: %w", ErrNoToolchain, err)
		}
	}
	return nil
}

// An Installation is a set of RocketMQ's Maven packages with their dependencies.
type Installation struct {
	// Home serves as ROCKETMQ_HOME.
	Home string
}

// Install fetches the name server and the broker, unless they are cached.
// Starting a server does so too; call it first to keep the download out of a
// measurement.
func Install(ctx context.Context) (Installation, error) {
	return InstallPackages(ctx, Version, "broker", "namesrv")
}

// InstallPackages resolves org.apache.rocketmq:rocketmq-PART for each part
// into the user's cache directory, unless they are there already.
func InstallPackages(ctx context.Context, version string, parts ...string) (Installation, error) {
	if err := CheckToolchain(); err != nil {
		return Installation{}, err
	}
	home, err := cache.Install("rocketmq-"+strings.Join(parts, "-")+"-"+version, func(dir string) error { return resolve(ctx, dir, version, parts) })
	if err != nil {
		return Installation{}, fmt.Errorf("install RocketMQ %s %v: %w", version, parts, err)
	}
	return Installation{Home: home}, nil
}

func resolve(ctx context.Context, dir, version string, parts []string) error {
	if err := os.Mkdir(filepath.Join(dir, "conf"), 0o755); err != nil {
		return err
	}
	for name, content := range map[string]string{
		"pom.xml": pom(version, parts),
		// The 4.x mqadmin does not start without this file.
		"conf/logback_tools.xml": `<configuration><root level="OFF"/></configuration>`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	mvn := exec.CommandContext(ctx, "mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=lib")
	mvn.Dir = dir
	if output, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, output)
	}
	return nil
}

func pom(version string, parts []string) string {
	var dependencies string
	for _, part := range parts {
		dependencies += "<dependency><groupId>org.apache.rocketmq</groupId><artifactId>rocketmq-" + part +
			"</artifactId><version>" + version + "</version></dependency>\n"
	}
	return "<project><modelVersion>4.0.0</modelVersion>\n" +
		"<groupId>contrail</groupId><artifactId>jars</artifactId><version>1</version>\n" +
		"<dependencies>\n" + dependencies + "</dependencies></project>\n"
}

// Classpath returns a class path that names every jar.
func (in Installation) Classpath() string { return filepath.Join(in.Home, "lib", "*") }

// Java returns a command that runs a JVM on these jars, with args after the
// class path. RocketMQ writes its logs and local state below userHome.
func (in Installation) Java(ctx context.Context, userHome string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "java", "-Duser.home="+userHome, "-Dfile.encoding=UTF-8", "-cp", in.Classpath())
	for _, pkg := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref", "java.lang"} {
		cmd.Args = append(cmd.Args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(os.Environ(), "ROCKETMQ_HOME="+in.Home)
	return cmd
}
