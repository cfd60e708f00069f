package sql92

import (
	"fmt"
	"strings"
)

// unexpected fails at the current token.
func (p *parser) unexpected(wanted string) {
	if p.err != nil {
		return
	}
	t := p.token
	if problem := knownMistake(p.previous, t, p.scanner.text[t.offset:]); problem != "" {
		p.fail(t.offset, "%s", problem)
		return
	}
	found := "the end of the filter"
	if t.symbol != symEnd {
		found = fmt.Sprintf("%.40q", t.text)
	}
	p.fail(t.offset, "expected %s, found %s", wanted, found)
}

// knownMistake recognises habits from other languages. rest is the text from t onwards.
func knownMistake(previous, t token, rest string) string {
	begins := func(prefix string) bool { return strings.HasPrefix(rest, prefix) }
	touches := previous.text != "" && previous.offset+len(previous.text) == t.offset
	afterOperand := previous.symbol == symName || previous.symbol == symInteger ||
		previous.symbol == symFloat || previous.symbol == symClose
	switch {
	case t.symbol == symInvalid && begins("'"):
		return "the string is not closed; end it with ', and write a quote inside it as ''"
	case begins("/*"):
		return "the comment is not closed; end it with */"
	case begins("--"):
		return "the comment is not closed; end it with a newline"
	case begins("!="):
		return "!= is not an operator; use <>"
	case begins("!"):
		return "! is not an operator; use NOT"
	case begins("&"):
		return "& and && are not operators; use AND"
	case begins("|"):
		return "| and || are not operators; use OR, or subscribe with a tag filter"
	case touches && previous.symbol == symEqual && t.symbol == symEqual:
		return "== is not an operator; use ="
	case begins(`"`), begins("‘"), begins("’"), begins("“"):
		return "this is not a quote in a filter; put strings in ' and leave names bare"
	case strings.EqualFold(t.text, "LIKE"):
		return "LIKE is not supported; use CONTAINS, STARTSWITH or ENDSWITH"
	case touches && previous.text == "0" && (t.symbol == symInteger || t.symbol == symName):
		return "an integer cannot continue after a leading 0; write it in plain decimal, or quote it as a string"
	case touches && previous.symbol == symName && t.symbol == symOpen:
		return "functions are not supported"
	case touches && previous.symbol == symName && (begins(".") || begins("-")):
		return "a property name has only ASCII letters, digits, _ and $, and arithmetic is not supported"
	case afterOperand && hasAt(rest, 0, "+-*/%"):
		return "arithmetic is not supported; compare the property with the result"
	case rest == "*" && previous.text == "":
		return "* is a tag filter; to select every message in SQL92, use TRUE"
	}
	return ""
}
