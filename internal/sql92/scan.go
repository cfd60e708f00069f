package sql92

import (
	"strings"
	"unicode/utf8"
)

type symbol uint8

const (
	symEnd     symbol = iota
	symInvalid        // text that is no token
	symName
	symString
	symInteger
	symFloat
	symTrue
	symFalse
	symNull
	symNot
	symAnd
	symOr
	symIs
	symIn
	symBetween
	symContains
	symStartsWith
	symEndsWith
	symEqual
	symNotEqual
	symLess
	symLessOrEqual
	symGreater
	symGreaterOrEqual
	symOpen
	symClose
	symComma
	symPlus
	symMinus
)

// spellings holds the keywords, in upper case, and the punctuation.
var spellings = map[string]symbol{
	"TRUE": symTrue, "FALSE": symFalse, "NULL": symNull,
	"NOT": symNot, "AND": symAnd, "OR": symOr, "IS": symIs, "IN": symIn, "BETWEEN": symBetween,
	"CONTAINS": symContains, "STARTSWITH": symStartsWith, "ENDSWITH": symEndsWith,
	"=": symEqual, "<>": symNotEqual,
	"<": symLess, "<=": symLessOrEqual, ">": symGreater, ">=": symGreaterOrEqual,
	"(": symOpen, ")": symClose, ",": symComma, "+": symPlus, "-": symMinus,
}

type token struct {
	symbol symbol
	offset int
	text   string
}

// unquoted returns the content of a symString.
func (t token) unquoted() string { return strings.ReplaceAll(t.text[1:len(t.text)-1], "''", "'") }

type scanner struct {
	text   string
	offset int
	// lastLine is where the last line starts. On it, -- is two minus signs and no comment.
	lastLine int
}

func newScanner(text string) scanner {
	return scanner{text: text, lastLine: strings.LastIndexAny(text, "\r\n") + 1}
}

func (s *scanner) next() token {
	s.skipBlanks()
	start := s.offset
	symbol, length := measure(s.text[start:])
	s.offset += length
	return token{symbol: symbol, offset: start, text: s.text[start:s.offset]}
}

func (s *scanner) skipBlanks() {
	for {
		s.offset += span(s.text[s.offset:], isSpace)
		rest := s.text[s.offset:]
		switch {
		case strings.HasPrefix(rest, "--") && s.offset < s.lastLine:
			s.offset += strings.IndexAny(rest, "\r\n")
		case strings.HasPrefix(rest, "/*"):
			_, after, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return
			}
			s.offset = len(s.text) - len(after)
		default:
			return
		}
	}
}

// measure finds the longest token with which text begins.
func measure(text string) (_ symbol, length int) {
	switch {
	case text == "":
		return symEnd, 0
	case text[0] == '\'':
		return measureString(text)
	case isDigit(text[0]), len(text) > 1 && text[0] == '.' && isDigit(text[1]):
		return measureNumber(text)
	case isNamePart(text[0]):
		length = span(text, isNamePart)
		if keyword, ok := spellings[strings.ToUpper(text[:length])]; ok {
			return keyword, length
		}
		return symName, length
	}
	for length = min(2, len(text)); length > 0; length-- {
		if punctuation, ok := spellings[text[:length]]; ok {
			return punctuation, length
		}
	}
	_, length = utf8.DecodeRuneInString(text)
	return symInvalid, length
}

func measureString(text string) (_ symbol, length int) {
	// A doubled quote looks like one string ending where another begins.
	for strings.HasPrefix(text[length:], "'") {
		content := strings.IndexByte(text[length+1:], '\'')
		if content < 0 {
			return symInvalid, len(text)
		}
		length += content + 2
	}
	return symString, length
}

func measureNumber(text string) (_ symbol, length int) {
	whole := span(text, isDigit)
	length = whole
	if hasAt(text, length, ".") {
		length += 1 + span(text[length+1:], isDigit)
	}
	if hasAt(text, length, "eE") {
		exponent := length + 1
		if hasAt(text, exponent, "+-") {
			exponent++
		}
		if digits := span(text[exponent:], isDigit); digits > 0 {
			length = exponent + digits
		}
	}
	switch {
	case length > whole:
		return symFloat, length
	case text[0] == '0': // stands alone: neither 007 nor 0L is a number
		return symInteger, 1
	case hasAt(text, length, "lL"):
		return symInteger, length + 1
	}
	return symInteger, length
}

// span counts the leading bytes of text that are in a class.
func span(text string, in func(byte) bool) (n int) {
	for n < len(text) && in(text[n]) {
		n++
	}
	return n
}

func hasAt(text string, i int, oneOf string) bool {
	return i < len(text) && strings.IndexByte(oneOf, text[i]) >= 0
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' || c == '\f' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNamePart(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || isDigit(c) || c == '_' || c == '$'
}
