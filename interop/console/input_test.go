package console

import (
	"fmt"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// aim gives the middle of an element, once nothing covers it. Pages move as they refresh, so the next
// click is dropped if it lands on anything else. Whether it landed is kept across a reload.
const aim = `(wanted => {
	const e = all(a).find(wanted);
	e?.scrollIntoView({block: 'center', inline: 'center'});
	const box = e?.getClientRects()[0], x = box?.left + box?.width / 2, y = box?.top + box?.height / 2;
	if (!box || !e.contains(document.elementFromPoint(x, y))) return '';
	window.aiming?.abort();
	window.aiming = new AbortController();
	sessionStorage.landed = false;
	addEventListener('click', event => {
		if (sessionStorage.landed = all(a).some(e => wanted(e) && e.contains(event.target))) return;
		event.preventDefault();
		event.stopPropagation();
	}, {capture: true, once: true, signal: aiming.signal});
	return x + ' ' + y;
})(e => e.textContent === b && !e.disabled)`

// click waits for an element with exactly that text, and clicks it with the mouse.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		var x, y float64
		_, err := fmt.Sscan(b.await(aim, selector, text), &x, &y)
		check(b.t, err)
		if b.do(chromedp.MouseClickXY(x, y)); b.await(`sessionStorage.landed`) == "true" {
			return
		}
	}
	b.t.Fatalf("no click lands on %s with %q", selector, text)
}

func (b *tab) press(keys string) { b.do(chromedp.KeyEvent(keys)) }

// fill clicks a field, and pastes over what it has.
func (b *tab) fill(name, value string) {
	b.t.Helper()
	b.click(":is(main, dialog) [name="+name+"]", "")
	b.await(`document.activeElement.name === a && !document.activeElement.select()`, name)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: value})
	check(b.t, err)
}

// tabTo presses Tab until the focus is on an element that has some text.
func (b *tab) tabTo(selector, text string) {
	b.t.Helper()
	const most = 60
	for range most {
		if b.await(`String(document.activeElement.matches(a) && document.activeElement.textContent.includes(b))`, selector, text) == "true" {
			return
		}
		b.press(kb.Tab)
	}
	b.t.Fatalf("%d tabs do not reach %s with %q", most, selector, text)
}

// search uses the keyboard alone. A slash is one event, as from a real key, or it would be typed too.
func (b *tab) search(term string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	check(b.t, err)
	b.press(term + kb.Enter)
}
