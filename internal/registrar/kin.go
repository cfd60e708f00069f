package registrar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const kinTimeout = 3 * time.Second

// Kin finds the other brokers of one name, as a master and its slaves must.
type Kin struct {
	BrokerName  string
	NameServers []string
	Dialer      remoting.Dialer
}

// Masters returns each client address that some name server has for the master's id. It fails
// only if none answers.
func (k *Kin) Masters(ctx context.Context) (addrs []string, err error) {
	infos, errs := make([]protocol.ClusterInfo, len(k.NameServers)), make([]error, len(k.NameServers))
	var asking sync.WaitGroup
	for i, addr := range k.NameServers {
		asking.Go(func() {
			if err := k.ask(ctx, addr, protocol.GetClusterInfo, &infos[i]); err != nil {
				errs[i] = fmt.Errorf("the name server %s: %w", addr, err)
			}
		})
	}
	if asking.Wait(); len(errs) > 0 && !slices.Contains(errs, nil) {
		return nil, errs[0]
	}
	for _, info := range infos {
		if addr := info.BrokerAddrTable[k.BrokerName].BrokerAddrs[protocol.MasterID]; addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

var errNotContrail = errors.New("it is not one of Contrail's brokers, and a pair cannot be mixed")

// PeerAddr asks a broker where its replicas reach it.
func (k *Kin) PeerAddr(ctx context.Context, broker string) (string, error) {
	var answer protocol.ReplicaRequest
	err := k.ask(ctx, broker, protocol.GetPeerAddr, &answer)
	return answer.Peer, err
}

func (k *Kin) ask(ctx context.Context, addr string, code remoting.Code, into any) error {
	ctx, cancel := context.WithTimeout(ctx, kinTimeout)
	defer cancel()
	client, err := k.Dialer.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer client.Close()
	switch resp, err := client.Call(ctx, remoting.NewRequest(code, nil, nil)); {
	case err != nil:
		return fmt.Errorf("no answer: %w", err)
	case resp.Code == protocol.NotSupported && code == protocol.GetPeerAddr:
		return errNotContrail
	case resp.Code != protocol.Success:
		return fmt.Errorf("it refused: %.500s", resp.Remark)
	default:
		return protocol.Unmarshal(resp.Body, into)
	}
}
