package grpcclient

import (
	"os/exec"
	"path/filepath"
	"time"

	"github.com/contrailmq/contrail/interop/internal/process"
)

// A Driver is the process of one language's clients.
type Driver struct{ process *process.Driver[event] }

type event struct {
	Delivery *Delivery `json:"event"`
}

// start runs a driver with dir for its home, below which the clients write their logs.
func start(cmd *exec.Cmd, dir string) (*Driver, error) {
	cmd.Env = append(cmd.Environ(), "HOME="+dir)
	p, err := process.StartDriver[event](cmd, filepath.Join(dir, "driver.out"))
	if err != nil {
		return nil, err
	}
	return &Driver{p}, nil
}

func (d *Driver) call(op string, args, result any, listen func(Delivery)) error {
	return d.process.Call(op, args, result, func(e event) {
		if e.Delivery.Arrived = time.Now(); listen != nil {
			listen(*e.Delivery)
		}
	})
}

// Close ends the process and every client in it.
func (d *Driver) Close() error { return d.process.Close() }
