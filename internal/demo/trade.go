package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/client"
)

const (
	firstOrder = 1040
	// laterOrders are the first of those that come while the shop is open.
	laterOrders = 1050
)

var (
	regions  = [...]string{"eu", "cn", "us"}
	articles = [...]string{"tea pot", "龙井茶 250g", "paper kite", "desk lamp", "rain coat"}
)

// about returns a message that concerns an order.
func about(order int, topic, tag, body string) client.Message {
	key := "order-" + strconv.Itoa(order)
	return client.Message{Topic: topic, Tag: tag, Keys: []string{key}, ShardingKey: key, Body: []byte(body)}
}

func amount(order int) int { return 12 + order*37%240 }

func placed(n int) client.Message {
	m := about(n, "orders", "placed", fmt.Sprintf(`{"order":%d,"customer":%d,"items":[{"article":%q,"count":%d}],"total":%d.00,"currency":"EUR"}`,
		n, 7000+n*13%900, articles[n%len(articles)], 1+n%3, amount(n)))
	m.Properties = map[string]string{"region": regions[n%len(regions)], "amount": strconv.Itoa(amount(n))}
	if n == 1042 || n == 1046 || n%61 == 0 {
		m.Properties["card"] = "expired"
	}
	if n == 1042 || n%97 == 0 {
		m.Properties["risk"] = "high"
	}
	if n%10 == 9 {
		m.Tag = "cancelled"
	}
	return m
}

func payment(n int) client.Message {
	return about(n, "payments", "captured", fmt.Sprintf(`{"order":%d,"amount":%d.00}`, n, amount(n)))
}

func reminder(n int, delay time.Duration) client.Message {
	m := about(n, "reminders", "unpaid", fmt.Sprintf("cancel order %d if it is still unpaid", n))
	m.Delay = delay
	return m
}

func picking(n int, tag string) client.Message {
	m := about(n, "stock", tag, fmt.Sprintf(`{"order":%d,"shelf":"B%d"}`, n, n%40))
	m.ShardingKey = "north"
	return m
}

// openForBusiness sends the orders whose fates the docs tell.
func (s *Shop) openForBusiness(ctx context.Context) (err error) {
	undecided := client.Transactions(func(context.Context, *client.Delivery) client.Verdict { return client.Undecided })
	if s.checkout, err = client.NewProducer(s.options("checkout-1", client.ProducerGroup("checkout"), undecided)...); err != nil {
		return err
	}
	s.clients = append(s.clients, s.checkout)
	crashing, err := client.NewProducer(s.options("kiosk-1", client.ProducerGroup("kiosk"), undecided)...)
	if err != nil {
		return err
	}
	defer crashing.Close(ctx)

	keep := func(_ any, failure error) { err = errors.Join(err, failure) }
	for n := firstOrder; n < laterOrders; n++ {
		keep(s.checkout.Send(ctx, placed(n)))
	}
	keep(s.checkout.Send(ctx, reminder(1040, 30*time.Minute)))
	if paidInTime, failure := s.checkout.Send(ctx, reminder(1041, 30*time.Minute)); failure == nil {
		keep(nil, s.checkout.Recall(ctx, paidInTime.RecallHandle))
	}
	if declined, failure := s.checkout.Begin(ctx, payment(1043)); failure == nil {
		keep(nil, declined.Rollback(ctx))
	}
	keep(s.checkout.Send(ctx, picking(1044, "unknown-article")))
	keep(s.checkout.Send(ctx, picking(1045, "pick")))
	keep(s.checkout.Begin(ctx, payment(1047)))
	keep(crashing.Begin(ctx, payment(1048)))
	keep(s.checkout.Send(ctx, client.Message{Topic: "prices", Keys: []string{"price-list"}, Body: []byte("\x08\x96\x01\x12\x07tea pot\x1d\x00\x00\xc0\x41")}))
	// This group is deployed only now, and starts after those orders.
	keep(s.consume(ctx, "loyalty", "loyalty-1", succeed, client.Subscribe("orders"), client.StartFrom(time.Now().Add(time.Millisecond))))
	return err
}

// trade sends a few orders a second, in waves. It goes on whatever a visitor does to its topics.
func (s *Shop) trade(ctx context.Context) {
	for n := laterOrders; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(400+250*math.Sin(float64(n)/15)) * time.Millisecond):
		}
		_, _ = s.checkout.Send(ctx, placed(n))
		if n%3 == 0 {
			_, _ = s.checkout.Send(ctx, reminder(n, 2*time.Minute))
		} else if paid, err := s.checkout.Begin(ctx, payment(n)); err == nil {
			_ = paid.Commit(ctx)
		}
		if n%8 == 0 {
			_, _ = s.checkout.Send(ctx, picking(n, "pick"))
		}
	}
}
