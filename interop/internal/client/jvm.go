package client

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/process"
)

const commandTimeout = 2 * time.Minute

//go:embed driver/*.java
var driverSource embed.FS

// jvmFlags suit short runs on a small machine, and fix the time zone in which
// Java reads ConsumerConfig.Timestamp.
var jvmFlags = []string{"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"}

// A jvm is a running driver. Commands and replies are JSON, one a line, matched
// by id; a consumer's events carry the id of the command that started it.
type jvm struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{} // closed when the driver's output ends

	input struct {
		sync.Mutex
		io.WriteCloser
	}
	mu struct {
		sync.Mutex
		lastID    int
		replies   map[int]chan driverLine
		listeners map[int]Listener
	}
}

type driverLine struct {
	ID       int             `json:"id"`
	Result   json.RawMessage `json:"result"`
	Error    string          `json:"error"`
	Received *Record         `json:"received"`
	Assigned *[]Queue        `json:"assigned"`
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
	j := &jvm{log: filepath.Join(dir, "driver.out"), done: make(chan struct{})}
	j.mu.replies, j.mu.listeners = map[int]chan driverLine{}, map[int]Listener{}
	j.cmd = in.Java(context.WithoutCancel(ctx), dir, jvmFlags...)
	j.cmd.Args = append(append(j.cmd.Args, flags...), "-cp", classpath, "Driver")
	j.cmd.Env = append(j.cmd.Env, "ROCKETMQ_HOME="+toolsHome(dir))
	process.DieWithParent(j.cmd)

	log, err := os.Create(j.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // only the child writes, through its own copy
	j.cmd.Stderr = log
	if j.input.WriteCloser, err = j.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := j.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := j.cmd.Start(); err != nil {
		return nil, err
	}
	go j.dispatch(output)
	return j, nil
}

func (j *jvm) dispatch(output io.Reader) {
	defer close(j.done)
	for decoder := json.NewDecoder(output); ; {
		var line driverLine
		if decoder.Decode(&line) != nil {
			return
		}
		j.mu.Lock()
		reply, listener := j.mu.replies[line.ID], j.mu.listeners[line.ID]
		j.mu.Unlock()
		switch {
		case line.Received != nil:
			listener.Received(*line.Received)
		case line.Assigned != nil:
			listener.Assigned(*line.Assigned)
		default:
			reply <- line
		}
	}
}

// call runs a command. The result, and the listener, may be nil.
func (j *jvm) call(op string, args, result any, listener Listener) error {
	reply := make(chan driverLine, 1)
	j.mu.Lock()
	j.mu.lastID++
	id := j.mu.lastID
	j.mu.replies[id], j.mu.listeners[id] = reply, listener
	j.mu.Unlock()

	j.input.Lock()
	err := json.NewEncoder(j.input.WriteCloser).Encode(map[string]any{"id": id, "op": op, "args": args})
	j.input.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w", op, err)
	}
	select {
	case line := <-reply:
		if line.Error != "" {
			return fmt.Errorf("%s: %s", op, line.Error)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(line.Result, result)
	case <-j.done:
		return fmt.Errorf("%s: the Java driver ended:\n%s", op, process.Tail(j.log))
	case <-time.After(commandTimeout):
		return fmt.Errorf("%s: the Java driver gave no answer in %v", op, commandTimeout)
	}
}

// close ends the driver's input, at which it halts.
func (j *jvm) close() error {
	err := j.input.Close()
	<-j.done
	return errors.Join(err, j.cmd.Wait())
}
