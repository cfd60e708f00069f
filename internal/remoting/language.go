package remoting

// Language is the language that a peer says it is written in.
type Language uint8

// The languages that we name in code. The others are known by their number and name alone.
const (
	LanguageJava  Language = 0
	LanguageOther Language = 7
	LanguageGo    Language = 9
)

var languageNames = [...]string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY",
	"OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

// String returns the name used in JSON headers.
func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = LanguageOther
	}
	return languageNames[l]
}

func languageNamed(name []byte) Language {
	for i := range languageNames {
		if languageNames[i] == string(name) {
			return Language(i)
		}
	}
	return LanguageOther
}
