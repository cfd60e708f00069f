package config

import "fmt"

func hostNames(field *[]string) setter {
	return func(value string) error {
		var names []string
		for _, name := range splitList(value) {
			if !isHost(name) {
				return fmt.Errorf("%q is not a host name; leave the scheme and the port out", name)
			}
			names = append(names, name)
		}
		*field = names
		return nil
	}
}
