package client

// WarmMQAdmin is [Java.MQAdmin] in the driver's JVM, which spares each command
// a start of several seconds. Bad usage ends that JVM, and nothing is signed.
func (j *Java) WarmMQAdmin(nameServer string, args ...string) (output string, err error) {
	err = j.jvm.call("mqadmin", map[string]any{"nameServer": nameServer, "args": args}, &output, nil)
	return output, err
}
