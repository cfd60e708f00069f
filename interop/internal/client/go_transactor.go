package client

import (
	"context"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var goVerdicts = map[Verdict]primitive.LocalTransactionState{
	Commit:    primitive.CommitMessageState,
	Rollback:  primitive.RollbackMessageState,
	Undecided: primitive.UnkonwnState,
}

type goTransactor struct {
	producer rocketmq.TransactionProducer
	listener Listener
	onCheck  Verdict
	// verdict is that of the send under way, whose goroutine the client calls back on.
	verdict Verdict
}

// NewTransactor implements Client.
func (Go) NewTransactor(c TransactorConfig, listener Listener) (_ Transactor, err error) {
	c.setDefaults()
	t := &goTransactor{listener: listener, onCheck: c.OnCheck}
	if t.producer, err = rocketmq.NewTransactionProducer(t, c.producerOptions(c.Group)...); err != nil {
		return nil, err
	}
	return t, t.producer.Start()
}

func (t *goTransactor) Send(m Message, verdict Verdict) (Receipt, error) {
	t.verdict = verdict
	result, err := t.producer.SendMessageInTransaction(context.Background(), m.toGo(nil))
	if err != nil {
		return Receipt{}, err
	}
	return receiptFromGo(result.SendResult, nil)
}

func (t *goTransactor) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return goVerdicts[t.verdict]
}

func (t *goTransactor) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	t.listener.Received(recordFromGo(m))
	return goVerdicts[t.onCheck]
}

func (t *goTransactor) Close() error { return t.producer.Shutdown() }
