package grpcclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/contrailmq/contrail/interop/internal/process"
)

const commandTimeout = 90 * time.Second

// A Driver is the process of one language's clients. Commands and replies are JSON, one a line,
// matched by id; a client's events carry the id of the command that opened it.
type Driver struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{} // closed when its output ends

	input struct {
		sync.Mutex
		io.WriteCloser
	}
	mu struct {
		sync.Mutex
		commands []command // by id
	}
}

type command struct {
	reply  chan line
	listen func(Delivery)
}

type line struct {
	ID     int             `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  string          `json:"error"`
	Event  *Delivery       `json:"event"`
}

// start runs a driver with dir for its home, below which the clients write their logs.
func start(cmd *exec.Cmd, dir string) (*Driver, error) {
	d := &Driver{cmd: cmd, log: filepath.Join(dir, "driver.out"), done: make(chan struct{})}
	log, err := os.Create(d.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // only the child writes, through its own copy
	cmd.Stderr, cmd.Env = log, append(cmd.Environ(), "HOME="+dir)
	process.DieWithParent(cmd)
	if d.input.WriteCloser, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go d.dispatch(json.NewDecoder(output))
	return d, nil
}

func (d *Driver) dispatch(output *json.Decoder) {
	defer close(d.done)
	for {
		var l line
		if output.Decode(&l) != nil {
			return
		}
		d.mu.Lock()
		c := d.mu.commands[l.ID]
		d.mu.Unlock()
		if l.Event == nil {
			c.reply <- l
		} else if c.listen != nil {
			l.Event.Arrived = time.Now()
			c.listen(*l.Event)
		}
	}
}

func (d *Driver) call(op string, args, result any, listen func(Delivery)) error {
	c := command{make(chan line, 1), listen}
	d.mu.Lock()
	id := len(d.mu.commands)
	d.mu.commands = append(d.mu.commands, c)
	d.mu.Unlock()

	d.input.Lock()
	err := json.NewEncoder(d.input.WriteCloser).Encode(arguments{"id": id, "op": op, "args": args})
	d.input.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", op, err, process.Tail(d.log))
	}
	select {
	case l := <-c.reply:
		if l.Error != "" {
			return fmt.Errorf("%s: %s", op, l.Error)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(l.Result, result)
	case <-d.done:
		return fmt.Errorf("%s: the driver ended:\n%s", op, process.Tail(d.log))
	case <-time.After(commandTimeout):
		return fmt.Errorf("%s: the driver gave no answer in %v", op, commandTimeout)
	}
}

// Close ends the driver's input, at which it halts.
func (d *Driver) Close() error {
	err := d.input.Close()
	<-d.done
	return errors.Join(err, d.cmd.Wait())
}
