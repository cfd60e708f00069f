package message

// Identity tells messages apart: the records that share one are copies of one another. A unique key
// alone does not, since a producer that fills one message object again and again keeps it.
type Identity struct {
	Topic, UniqueKey, Keys string
	BodyCRC                uint32
}

// Identity returns that of the message of which r is a record.
func (r Record) Identity() Identity {
	p := r.Properties()
	return Identity{string(r.FirstTopic()), string(p.Get(PropertyUniqueKey)), string(p.Get(PropertyKeys)), r.BodyCRC()}
}
