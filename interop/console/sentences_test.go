package console

import (
	"strings"
	"testing"
)

func TestTheBrokersSentencesAreTranslatedOrLeftAlone(t *testing.T) {
	b := visit(t, nil)
	b.open("/")
	b.click("#language", "中文")
	b.await(`document.documentElement.lang === 'zh-CN' && Promise.all(['sentence', 'zh-CN.phrases'].map(name => import('/assets/' + name + '.js')))
		.then(([{sentence}, {default: catalog}]) => Object.assign(window, {sentence, catalog})) && window.sentence`)

	const at, atInChinese = "2026-03-01 14:30:00 (1h0m5s ago)", "2026-03-01 14:30:00（1 小时 5 秒前）"
	for _, c := range [][2]string{
		{"moved to %DLQ%g at " + at + ", after 3 failed attempts", "3 次消费失败后，于 " + atInChinese + "移入 %DLQ%g"},
		{"after 1 failed attempt: delivered to a client at " + at + ", and not yet confirmed; no consumer of the group is online",
			"1 次消费失败之后：于 " + atInChinese + "投递给某个客户端，尚未确认；该消费组没有消费者在线"},
		// What others wrote is not translated, even where it is a phrase.
		{`it is next in queue 0; the tag filter "a client; the group is paused" will drop it`, `它是队列 0 中的下一条；Tag 过滤条件 "a client; the group is paused" 将会排除它`},
		// Nor is what a later broker may say, though it has words in common with a phrase.
		{"the message was new, but nobody wanted it", ""},
		{"after a while: something else; and then more", ""},
		{"the group is paused; the message was new, but late", "该消费组已暂停；the message was new, but late"},
		{strings.Repeat("a client; ", 190) + "at least", ""},
	} {
		english, want := c[0], c[1]
		if want == "" {
			want = english
		}
		if got := b.await(`sentence(a).textContent`, english); got != want {
			t.Errorf("%q\n  is %q\nwant %q", english, got, want)
		}
	}

	// Each phrase is recognised with something of the right form in each hole.
	if left := b.await(`Object.keys(catalog).map(phrase => phrase.replace(/%([a-z])/g, (_, hole) =>
		({c: 'contrail why 1', d: 7, q: '"1"', t: '2026-03-01 14:30:00', v: '5s', w: a, k: '1 check', s: 'a client', x: 'a client'})[hole] ?? 'n'))
		.filter(text => sentence(text).lang === 'en').join('\n') || 'none'`, at); left != "none" {
		t.Errorf("these stay English:\n%s", left)
	}

	const id = "7F00000100002A9F0000000000000400"
	for english, want := range map[string]string{
		`mend the consumer, then: contrail redeliver ` + id + ` --group a\|b --republish  # EVERY group of the topic gets it again`: `contrail redeliver ` + id + ` --group a\|b --republish`,
		"contrail group resume g": "contrail group resume g",
		"consumers confirm every 5 s; if this lasts, look for a stuck handler in x: contrail why " + id + " $(date)": "none",
	} {
		if got := b.await(`sentence(a).querySelector('.copyable code')?.textContent ?? 'none'`, english); got != want {
			t.Errorf("the command of %q is %q, want %q", english, got, want)
		}
	}
}
