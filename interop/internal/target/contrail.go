package target

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/contrailmq/contrail/interop/internal/process"
)

// bannerEnd is the last line that serve prints once it is ready.
var bannerEnd = regexp.MustCompile(`(?m)^Try:`)

// Contrail is the contrail binary.
type Contrail struct {
	Binary string
}

// BuildContrail builds the checkout at source into dir.
func BuildContrail(ctx context.Context, source, dir string) (Contrail, error) {
	binary := filepath.Join(dir, "contrail")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/contrail")
	build.Dir = source
	if output, err := build.CombinedOutput(); err != nil {
		return Contrail{}, fmt.Errorf("build contrail: %w\n%s", err, output)
	}
	return Contrail{Binary: binary}, nil
}

// Start implements Target.
func (c Contrail) Start(ctx context.Context, config Config) (Node, error) {
	if err := os.MkdirAll(config.Dir, 0o755); err != nil {
		return nil, err
	}
	n := &contrailNode{
		log: filepath.Join(config.Dir, "contrail.out"),
		env: append(os.Environ(), "CONTRAIL_ACCESS_KEY="+config.AdminKey, "CONTRAIL_SECRET_KEY="+config.AdminSecret,
			"CONTRAIL_CLUSTER_SECRET="+config.ClusterSecret),
		command: []string{
			c.Binary, "serve", "--data", filepath.Join(config.Dir, "data"), "--role", string(config.Role),
			"--bind", config.Host, "--port-offset", strconv.Itoa(config.PortOffset),
		},
	}
	for _, setting := range config.Settings {
		n.command = append(n.command, "--set", setting)
	}
	if err := n.Restart(ctx); err != nil {
		return nil, err
	}
	return n, nil
}

// Found is a line of `contrail find --json`.
type Found struct {
	Topic     string   `json:"topic"`
	UniqueKey string   `json:"uniqueKey"`
	OffsetID  string   `json:"offsetId"`
	Keys      []string `json:"keys"`
	Tag       string   `json:"tag"`
	State     string   `json:"state"`
	Body      string   `json:"body"`
}

// Find runs `contrail find`. Finding nothing is an error, as its status says.
func (c Contrail) Find(ctx context.Context, nameServer, term string) ([]Found, error) {
	var notices bytes.Buffer
	find := exec.CommandContext(ctx, c.Binary, "find", term, "--json", "-n", nameServer)
	find.Stderr = &notices
	output, err := find.Output()
	if err != nil {
		return nil, fmt.Errorf("contrail find %s: %w: %s", term, err, &notices)
	}
	var all []Found
	for line := range bytes.Lines(output) {
		var found Found
		if err := json.Unmarshal(line, &found); err != nil {
			return nil, fmt.Errorf("contrail find %s printed %q: %w", term, line, err)
		}
		all = append(all, found)
	}
	return all, nil
}

type contrailNode struct {
	command []string
	env     []string
	log     string
	process *process.Process
}

func (n *contrailNode) Restart(ctx context.Context) error {
	cmd := exec.Command(n.command[0], n.command[1:]...)
	cmd.Env = n.env
	p, err := process.Start(ctx, cmd, n.log, bannerEnd)
	if err != nil {
		return fmt.Errorf("contrail serve: %w", err)
	}
	n.process = p
	return nil
}

func (n *contrailNode) Stop() error {
	if err := n.process.Stop(); err != nil {
		return err
	}
	if code := n.process.ExitCode(); code != 0 {
		return fmt.Errorf("contrail serve ended with status %d; its output ends:\n%s", code, process.Tail(n.log))
	}
	return nil
}

func (n *contrailNode) Kill() error { return n.process.Kill() }

// Close stops the node in good order, so that every scenario also shows that
// it neither crashed nor hangs on the way out.
func (n *contrailNode) Close() error {
	if n.process.Killed() {
		return nil
	}
	return n.Stop()
}
