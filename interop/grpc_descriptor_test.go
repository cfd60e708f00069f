package interop

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/contrailmq/contrail/internal/rpc"
)

// contract is what the wire depends on, by names that lack their package.
type contract map[string]string

func local(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(strings.TrimPrefix(string(d.FullName()), "apache.rocketmq.v2."), "contrail.rocketmq.v2.")
}

func (c contract) addFile(f protoreflect.FileDescriptor) {
	c.addTypes(f.Messages(), f.Enums())
	for i := range f.Services().Len() {
		methods := f.Services().Get(i).Methods()
		for j := range methods.Len() {
			m := methods.Get(j)
			c[local(m)] = fmt.Sprint(local(m.Input()), m.IsStreamingClient(), local(m.Output()), m.IsStreamingServer())
		}
	}
}

func (c contract) addTypes(messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	for i := range enums.Len() {
		for j := range enums.Get(i).Values().Len() {
			v := enums.Get(i).Values().Get(j)
			c[local(enums.Get(i))+"."+string(v.Name())] = fmt.Sprint(v.Number())
		}
	}
	for i := range messages.Len() {
		m := messages.Get(i)
		c.addTypes(m.Messages(), m.Enums())
		for j := range m.Fields().Len() {
			f := m.Fields().Get(j)
			parts := []any{f.Number(), f.Cardinality(), f.Kind(), f.HasPresence()}
			if f.Message() != nil {
				parts = append(parts, local(f.Message()))
			} else if f.Enum() != nil {
				parts = append(parts, local(f.Enum()))
			}
			if oneof := f.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
				parts = append(parts, oneof.Name())
			}
			c[local(f)] = fmt.Sprint(parts)
		}
	}
}

func TestGRPCDescriptorsMatchThoseOfTheOfficialPythonClient(t *testing.T) {
	t.Parallel()
	files, err := grpcPython.driver(t).Descriptors()
	check(t, err)
	set := new(descriptorpb.FileDescriptorSet)
	for _, wire := range files {
		set.File = append(set.File, new(descriptorpb.FileDescriptorProto))
		check(t, proto.Unmarshal(wire, set.File[len(set.File)-1]))
	}
	registry, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(set) // It lacks Google's own types.
	check(t, err)
	_, err = registry.FindDescriptorByName(rpc.Service)
	check(t, err)
	official, ours := contract{}, contract{}
	for f := range registry.RangeFiles {
		official.addFile(f)
	}
	ours.addFile(rpc.File_contrail_types_proto)
	ours.addFile(rpc.File_contrail_messaging_proto)
	expect(t, "a sample", ours["Message.body"], "[4 optional bytes false]")
	for name, shape := range ours {
		expect(t, name, shape, official[name])
	}
}
