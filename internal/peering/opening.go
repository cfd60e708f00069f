package peering

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"slices"
)

// opening is one side's part in the opening of a connection.
type opening struct {
	*Conn
	secret []byte
	// bound is what the proofs cover: both nonces, the dialer's first, and the key of a TLS session.
	bound []byte
}

func (o *opening) sendNonce() error {
	nonce := append([]byte(greeting), make([]byte, nonceSize)...)
	_, _ = rand.Read(nonce[len(greeting):]) // It never fails.
	o.bound = append(o.bound, nonce...)
	return o.send(kindNonce, nonce, openingTimeout)
}

func (o *opening) readNonce() error {
	nonce, err := o.expect(kindNonce, openingTimeout)
	if err != nil {
		return err
	}
	if len(nonce) != len(greeting)+nonceSize || string(nonce[:len(greeting)]) != greeting {
		return errNoPeer
	}
	o.bound = append(o.bound, nonce...)
	return nil
}

func (o *opening) bindToTLS() error {
	secure, ok := o.socket.(*tls.Conn)
	if !ok {
		return nil
	}
	state := secure.ConnectionState()
	key, err := state.ExportKeyingMaterial("EXPORTER-contrail-peer", nil, nonceSize)
	o.bound = append(o.bound, key...)
	return err
}

func (o *opening) proof(side byte, card []byte) []byte {
	mac := hmac.New(sha256.New, o.secret)
	mac.Write(slices.Concat([]byte{side}, o.bound, card))
	return mac.Sum(nil)
}

func (o *opening) sendProof(side byte, own Card) error {
	card, err := json.Marshal(own)
	if err != nil {
		return err
	}
	return o.send(kindProof, append(o.proof(side, card), card...), openingTimeout)
}

var errSecret = errors.New("the two do not have the same CONTRAIL_CLUSTER_SECRET")

func (o *opening) readProof(side byte) error {
	payload, err := o.expect(kindProof, openingTimeout)
	if err != nil {
		return err
	}
	if len(payload) < sha256.Size || !hmac.Equal(payload[:sha256.Size], o.proof(side, payload[sha256.Size:])) {
		return errSecret
	}
	o.limit = frameLimit
	return json.Unmarshal(payload[sha256.Size:], &o.Peer)
}

const dialerSide, listenerSide = 'd', 'l'

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) openAsDialer(secret []byte, own Card) error {
	o := &opening{Conn: c, secret: secret}
	return inTurn(o.sendNonce, o.readNonce, o.bindToTLS,
		func() error { return o.sendProof(dialerSide, own) }, func() error { return o.readProof(listenerSide) })
}

func (c *Conn) openAsListener(secret []byte, own func() Card, admit func() error) error {
	o := &opening{Conn: c, secret: secret}
	return inTurn(o.readNonce, o.sendNonce, o.bindToTLS,
		func() error { return o.readProof(dialerSide) }, admit, func() error { return o.sendProof(listenerSide, own()) })
}
