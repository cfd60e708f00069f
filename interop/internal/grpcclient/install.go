package grpcclient

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/cache"
)

// The releases that are run.
const (
	javaVersion   = "5.2.2"
	pythonPackage = "rocketmq-python-client==5.1.2"
	nodePackage   = "rocketmq-client-nodejs@1.0.8"
)

// ErrNoToolchain is wrapped by errors that come of a missing Python or Node.js.
var ErrNoToolchain = errors.New("the gRPC clients need Python 3 with pip, and Node.js with npm")

//go:embed driver/*.java driver/*.py driver/*.cjs
var sources embed.FS

// StartJava runs the Java client, with its logs in dir. Here and in the others, ctx bounds the
// installation and the start.
func StartJava(ctx context.Context, dir string) (*Driver, error) {
	in, err := apache.InstallPackages(ctx, javaVersion, "client-java")
	if err == nil {
		err = os.CopyFS(dir, sources)
	}
	if err != nil {
		return nil, err
	}
	return start(in.Java(context.WithoutCancel(ctx), dir,
		"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", filepath.Join(dir, "driver", "Driver.java")), dir)
}

// StartPython runs the Python client.
func StartPython(ctx context.Context, dir string) (*Driver, error) {
	// The interpreter itself, since a version manager's shim would look for it in the driver's home.
	said, err := exec.CommandContext(ctx, "python3", "-c", "import pip, sys; print(sys.implementation.cache_tag, sys.executable)").Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoToolchain, err)
	}
	release, python, _ := strings.Cut(strings.TrimSpace(string(said)), " ")
	home, err := install(ctx, pythonPackage+"-"+release, python, "-m", "pip", "install", "--quiet", pythonPackage, "--target")
	if err != nil {
		return nil, err
	}
	return startScript(python, "driver.py", "PYTHONPATH="+home, dir)
}

// StartNode runs the Node.js client.
func StartNode(ctx context.Context, dir string) (*Driver, error) {
	for _, program := range []string{"node", "npm"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoToolchain, err)
		}
	}
	home, err := install(ctx, nodePackage, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", nodePackage, "--prefix")
	if err != nil {
		return nil, err
	}
	return startScript("node", "driver.cjs", "NODE_PATH="+filepath.Join(home, "node_modules"), dir)
}

func startScript(interpreter, script, variable, dir string) (*Driver, error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, err
	}
	cmd := exec.Command(interpreter, filepath.Join(dir, "driver", script))
	cmd.Env = append(cmd.Environ(), variable)
	return start(cmd, dir)
}

// install runs a command, with the directory to fill for its last argument, unless that is cached.
func install(ctx context.Context, name, program string, args ...string) (string, error) {
	return cache.Install(strings.NewReplacer("==", "-", "@", "-").Replace(name), func(dir string) error {
		if output, err := exec.CommandContext(ctx, program, append(args, dir)...).CombinedOutput(); err != nil {
			return fmt.Errorf("install %s: %w\n%s", name, err, output)
		}
		return nil
	})
}
