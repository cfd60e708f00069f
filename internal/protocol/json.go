package protocol

import "encoding/json"

// Unmarshal is [json.Unmarshal] for a body that Java may have written: it also takes integer
// keys without quotes, as in {0:"host:10911"}.
func Unmarshal(data []byte, v any) error {
	return json.Unmarshal(quoteIntegerKeys(data), v)
}

// quoteIntegerKeys quotes each integer that stands before a colon outside any string. Standard
// JSON has none, and is returned uncopied. All checking is left to the decoder.
func quoteIntegerKeys(data []byte) []byte {
	var out []byte
	copied := 0
	for i := 0; i < len(data); {
		switch b := data[i]; {
		case b == '"':
			i = endOfString(data, i)
		case b == '-' || isDigit(b):
			start := i
			for i++; i < len(data) && isDigit(data[i]); {
				i++
			}
			if isDigit(data[i-1]) && colonFollows(data[i:]) {
				out = append(append(out, data[copied:start]...), '"')
				out = append(append(out, data[start:i]...), '"')
				copied = i
			}
		default:
			i++
		}
	}
	if out == nil {
		return data
	}
	return append(out, data[copied:]...)
}

// endOfString returns the index after the string that opens at start, or one past the data.
func endOfString(data []byte, start int) int {
	i := start + 1
	for ; i < len(data) && data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i + 1
}

func colonFollows(data []byte) bool {
	for _, b := range data {
		if b != ' ' && b != '\t' && b != '\n' && b != '\r' {
			return b == ':'
		}
	}
	return false
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
