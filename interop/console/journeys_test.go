package console

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/interop/apache"
)

func TestAnOrderNumberLeadsToItsTrailAndBackToItsGroup(t *testing.T) {
	b := visit(t, nil, "--demo")
	b.open("/topics")
	b.settle()
	b.search(" order-1042 ")
	for group, outcome := range map[string]string{
		"billing": "Dead-lettered", "fraud-check": "Retrying", "loyalty": "Skipped", "analytics": "Waiting", "refunds": "Filtered", "shipping": "Consumed",
	} {
		b.see(`[data-lane="`+group+`"] .end`, outcome)
	}
	b.see(`[data-group=billing]`, "contrail redeliver")
	b.see(".body", "\"order\": 1042,\n")
	b.click(".switch button", "Hex")

	// The address alone brings another visitor to the same view.
	b.open(b.await(`location.pathname.startsWith('/messages/') && location.pathname + location.search`))
	b.see(".body", "0000  7b 22 6f")
	b.tabTo("[data-group=billing] button", "Redeliver")
	b.press(kb.Enter)
	b.see("h2", "Redeliver to billing")
	b.press(kb.Tab + kb.Tab + kb.Enter)
	b.see(`[data-lane=billing]`, "Redelivered")
	b.see(`[data-lane=billing] .end`, "Consumed")

	b.search("order-1044")
	b.see("tbody", "stock")
	b.fill("topic", "orders")
	b.fill("where", "region = 'mars'")
	b.click("main button", "Search")
	b.see(".empty", "reaches back to")

	check(t, b.server.Stop())
	if left, err := os.ReadDir(b.server.temp); err != nil || len(left) > 0 {
		t.Errorf("the demo has left %v (%v)", left, err)
	}
	b.click(".menu a", "Groups")
	b.see(".notice", "does not answer")
}

func TestTheShopIsMended(t *testing.T) {
	b := visit(t, nil, "--demo")
	b.open("/groups/analytics")
	b.click("button", "Reset offsets")
	b.tabTo("select", "")
	b.press(kb.End)
	b.click("button", "Preview")
	b.see(".notice", "Nothing has changed yet")
	b.inspect("reset")
	b.click("button", "Reset")
	b.see(".notice", "have moved")
	b.dismiss()
	b.click("button", "Pause")
	b.click("footer button", "Pause")
	b.see(".heading .badge", "Paused")
	b.open("/dead-letters?group=analytics&outcome=skipped&topic=orders&term=order-1040")
	b.see("tbody", "Skipped")

	b.open("/groups/ledger")
	b.see("td .badge", "Conflict")

	b.open("/timers?topic=reminders&term=order-1040")
	b.click("tbody input", "")
	b.click("button", "Cancel timers: 1 selected")
	b.click("footer button", "Cancel timers")
	b.see(".tally", "Recalled 1")
	b.dismiss()
	b.see(".empty", "Nothing that matches")

	// The overview counts retries among the timers, so they can be listed too.
	b.open("/groups/fraud-check")
	b.click("a", "Pending retries")
	b.see("a.name", "order-1042")
	b.await(`!all('tbody input').length`)

	b.open("/transactions?term=order-1048")
	b.click("button", "Commit: all")
	b.click("footer button", "Commit")
	b.see(".tally", "Committed 1")

	b.open("/search?term=order-1046")
	b.see(`[data-lane=billing] .end`, "Dead-lettered")
	b.open("/search?term=order-1042")
	b.see(`[data-lane=billing] .end`, "Dead-lettered")
	b.click(".menu a", "Dead letters")
	b.click("td a", "billing")
	b.fill("where", "card = 'expired'")
	b.fill("tag", " placed ")
	b.fill("grep", `"order":104`)
	b.click("main button", "Search")
	b.await(`location.search.includes('grep') && all('tbody tr').length === 2`)
	export := b.await(`all('a[download]')[0].href`)
	b.await(`(window.got ??= fetch(a).then(r => r.text()).then(text => window.got = text)).split?.('"dead-lettered"').length === 3`, export)
	b.click("button", "Redrive: all")
	b.click("footer button", "Redrive")
	b.see(".tally", "Redelivered 2")
	b.inspect("redrive")
	b.dismiss()
	b.see("tbody", "Redelivered")

	b.open("/groups/warehouse")
	b.see("a.name", "order-1044")
	b.click("button", "Skip")
	b.click("button", "Preview")
	b.click("button", "Reset")
	b.see(".notice", "have moved")
	b.open("/search?term=order-1045&topic=stock")
	b.click("a.name", "order-1045")
	b.see(`[data-lane=warehouse] .end`, "Consumed")
}

func TestEveryPageInBothLanguages(t *testing.T) {
	b := visit(t, nil, "--demo")
	b.open("/groups/warehouse")
	b.see("a.name", "order-1044") // By now, all that is to go wrong has.
	b.inBothLanguages(func() {
		for _, page := range [][3]string{
			{"overview", "/", ".chart"}, {"message", "/search?term=order-1042", ".trail"}, {"binary", "/search?term=price-list", ".hex"},
			{"search", "/search?term=order-1047&list=all", "tbody"}, {"not-found", "/search?term=order-1", ".empty"},
			{"topics", "/topics", "tbody"}, {"topic", "/topics/orders", "tbody"}, {"browse", "/topics/orders/messages?since=3s", "tbody"}, {"tail", "/topics/orders/tail", "tbody"},
			{"groups", "/groups", "tbody"}, {"group", "/groups/warehouse", "a.name"}, {"conflict", "/groups/ledger", ".notice"},
			{"dead-groups", "/dead-letters", "tbody"}, {"dead-letters", "/dead-letters?group=billing", "tbody"}, {"timers", "/timers", "tbody"}, {"transactions", "/transactions", "tbody"},
		} {
			b.follow(page[1])
			b.see(page[2], "")
			b.inspect(page[0])
		}
	})
}

// follow goes to a page as a link to it would.
func (b *tab) follow(path string) {
	b.t.Helper()
	b.await(`(history.pushState(null, '', a), dispatchEvent(new Event('popstate')))`, path)
}

func TestATopicFromItsCreationToItsDeletion(t *testing.T) {
	b := visit(t, nil)
	b.open("/")
	b.inBothLanguages(func() {
		for _, page := range []string{"", "search", "topics", "groups", "dead-letters", "timers", "transactions", "accounts"} {
			b.follow("/" + page)
			b.see(".empty p", "")
			b.inspect("empty-" + page)
		}
	})
	b.click(".menu a", "Topics")
	b.click("button", "Create a topic")
	b.fill("topic", "a.b")
	b.click("button", "Create")
	b.see(".notice", "a.b")
	b.fill("topic", "pay|50%")
	b.click("button", "Create")
	b.see("h1", "pay|50%")

	// What others wrote stays text, and a long number keeps its digits.
	const markup = `<img/src=x><script>document.title=1</script>`
	b.click("button", "Send a message")
	b.fill("body", `{"id":12345678901234567890,"note":"`+markup+`"}`)
	b.fill("keys", markup)
	b.fill("tag", markup)
	b.fill("properties", markup+"\r\n __proto__ = 1")
	b.inspect("send")
	b.click("button", "Send")
	b.click("a", "See its trail")
	b.see("h1", markup)
	b.see(".body", `"id": 12345678901234567890,`)
	b.see("dt", "__proto__")
	b.await(`!document.querySelector('main img, main script')`)
	b.inspect("markup")

	b.click(".heading a", "pay|50%")
	b.click(".tabs a", "Live tail")
	b.see(".badge", "Live")
	producer, err := client.NewProducer(client.NameServers(b.server.addr(apache.NameServerPort)), client.SendTimeout(patience))
	check(t, err)
	defer producer.Close(t.Context())
	for i := range 120 {
		_, err := producer.Send(t.Context(), client.Message{Topic: "pay|50%", Keys: []string{fmt.Sprint("n-", i)}, Body: []byte("x")})
		check(t, err)
	}
	b.see("a.name", "n-119")
	b.click(".tabs a", "Messages")
	for _, last := range []string{"n-70", "n-20"} {
		b.see("tbody tr:last-child", last)
		b.click("a", "Next page")
	}
	b.see("tbody tr:last-child", markup)

	b.click("button", "Change")
	b.fill("queues", "2")
	b.click("button", "Save")
	b.see(".notice", "takes away queues")
	b.click("button", "Save")
	b.settle()
	b.click(".tabs a", "Overview")
	b.see(".tile", "Queues2")
	b.click("button", "Delete")
	b.fill("name", "pay|50%")
	b.click("footer button", "Delete")
	b.see(".empty", "No topics yet")
}

func TestAllOnOnePageLeavesOutWhatCameLater(t *testing.T) {
	b := visit(t, nil)
	producer, err := client.NewProducer(client.NameServers(b.server.addr(apache.NameServerPort)), client.SendTimeout(patience))
	check(t, err)
	defer producer.Close(t.Context())
	schedule := func(key string, count int) {
		for range count {
			_, err := producer.Send(t.Context(), client.Message{Topic: "T", Keys: []string{key}, Body: []byte("x"), Delay: time.Hour})
			check(t, err)
		}
	}
	cancelAll := func(scope, tally string) {
		b.click("button", "Cancel timers: all")
		b.see("p", scope)
		b.click("footer button", "Cancel timers")
		b.see(".tally", tally)
		b.dismiss()
	}
	schedule("seen", 2)
	b.open("/timers")
	b.see("tbody", "seen")
	schedule("later", 60)
	cancelAll("Messages: 2.", "Recalled 2")
	b.see(".pager", "Next page")
	cancelAll("on every page, up to 100,000", "Recalled 60")
	b.see(".empty", "No timers")
}

func TestALoginBringsItsAccountsPermissions(t *testing.T) {
	b := visit(t, []string{"CONTRAIL_ACCESS_KEY=root", "CONTRAIL_SECRET_KEY=long-enough"}, "--demo")
	b.open("/accounts")
	b.inBothLanguages(func() { b.inspect("login") })
	logIn := func(name, secret string) {
		b.await(`document.activeElement.name === 'accessKey'`)
		b.press(name + kb.Tab + secret + kb.Enter)
	}
	logIn("root", "wrong")
	b.see(".notice", "is not its own")
	b.fill("secretKey", "long-enough")
	b.press(kb.Enter)
	b.click("button", "Create an account")
	b.fill("name", "support")
	b.click("button", "Create")
	secret := b.await(`all('code')[1]?.textContent`)
	b.dismiss()
	b.click("button", "Add a rule")
	b.fill("resources", "topic:orders, group:billing")
	b.click("[name=Get]", "")
	b.inspect("rule")
	b.click("footer button", "Add a rule")
	b.see("td code", "Get · Group:billing")
	b.inBothLanguages(func() { b.inspect("accounts") })
	b.click("button", "Log out root")

	logIn("support", secret)
	b.see(".notice", "permission")
	b.click(".menu a", "Overview")
	b.see(".empty", "may not read the cluster")
	b.search("order-1044")
	if lanes := b.await(`all('[data-lane]').map(e => e.dataset.lane).join()`); lanes != ",billing" {
		t.Errorf("the lanes are %q", lanes)
	}
	b.click("button", "Redeliver")
	b.click("footer button", "Redeliver")
	b.see(".notice.bad", "permission")
}

func TestThousandsOfTopicsComeAPageAtATime(t *testing.T) {
	b := visit(t, nil)
	admin, err := client.NewAdmin(client.NameServers(b.server.addr(apache.NameServerPort)))
	check(t, err)
	defer admin.Close()
	const topics, makers = 5000, 50
	done := make(chan error)
	for first := range makers {
		go func() {
			var err error
			for i := first; i < topics && err == nil; i += makers {
				err = admin.CreateTopic(t.Context(), fmt.Sprintf("topic-%04d", i), client.TopicSettings{Queues: 1})
			}
			done <- err
		}()
	}
	for range makers {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	b.open("/topics")
	b.see(".pager", "1 to 50 of 5,000")
	b.click("a", "Next page")
	b.see("tbody", "topic-0099")
	b.fill("name", "C-499")
	b.click("main button", "Search")
	if names := b.await(`all('tbody a').length === 10 && all('tbody a').map(e => e.textContent).join()`); !strings.HasSuffix(names, "topic-4999") {
		t.Errorf("found %s", names)
	}
	b.send("topic-4999", "order-1")
	b.click(".menu a", "Overview")
	b.see(".notice.good", "nothing wrong")

	options := []client.Option{client.NameServers(b.server.addr(apache.NameServerPort))}
	for i := range 60 {
		options = append(options, client.Subscribe(fmt.Sprintf("topic-%04d", i)))
	}
	consumer, err := client.NewPushConsumer(t.Context(), "wide", client.Each(func(context.Context, *client.Delivery) error { return nil }), options...)
	check(t, err)
	defer consumer.Close(t.Context())
	b.open("/groups/wide")
	b.see(".pager", "1 to 50 of 60")
	b.click("a", "Next page")
	b.see("h2", "topic-0059")
}

func TestAMessageThatIsGoneShowsBesideOneThatIsLeft(t *testing.T) {
	b := visit(t, nil)
	cluster := client.NameServers(b.server.addr(apache.NameServerPort))
	producer, err := client.NewProducer(cluster, client.SendTimeout(patience))
	check(t, err)
	defer producer.Close(t.Context())
	for _, topic := range []string{"orders", "payments"} {
		_, err := producer.Send(t.Context(), client.Message{Topic: topic, Keys: []string{"order-1"}, Body: []byte("x")})
		check(t, err)
	}
	admin, err := client.NewAdmin(cluster)
	check(t, err)
	defer admin.Close()
	check(t, admin.DeleteTopic(t.Context(), "payments"))
	b.open("/search?term=order-1")
	b.see(".notice", "It was stored in payments, but: the topic was deleted")
	b.see("tbody", "orders")
	b.inspect("gone")
}
