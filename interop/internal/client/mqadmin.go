package client

import (
	"fmt"
	"os"
	"path/filepath"
)

// toolsHome returns the driver's ROCKETMQ_HOME, whose conf/tools.yml is its own to change.
func toolsHome(dir string) string { return filepath.Join(dir, "home") }

// MQAdmin runs an mqadmin command in the driver's JVM, and returns all that it
// printed. It reports most failures only in that text, and bad usage ends the
// JVM. Zero credentials sign nothing.
func (j *Java) MQAdmin(c Credentials, nameServer string, args ...string) (output string, err error) {
	j.tools.Lock()
	defer j.tools.Unlock()
	keys := fmt.Appendf(nil, "accessKey: %q\nsecretKey: %q\n", c.AccessKey, c.SecretKey)
	if err := os.WriteFile(filepath.Join(toolsHome(j.dir), "conf", "tools.yml"), keys, 0o600); err != nil {
		return "", err
	}
	err = j.jvm.Call("mqadmin", map[string]any{"nameServer": nameServer, "args": args}, &output, nil)
	return output, err
}
