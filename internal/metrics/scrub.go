package metrics

func (s *scrape) scrub() {
	d, n := s.status.Data, s.node
	n.count("contrail_damaged_places", "Places in the log and the state store that are damaged and not mended.", int64(d.Damaged))
	n.count("contrail_lost_messages", "Messages that salvages have lost, as far back as the log reaches.", d.LostMessages)
	n.counter("contrail_scrub_bytes_total", "Bytes that the scrub has checked.", d.ScrubbedBytes)
	n.counter("contrail_scrub_repairs_total", "Views that the scrub has had rebuilt.", d.Repairs)
	n.count("contrail_scrub_finished_timestamp_seconds", "When its last pass ended; 0 before the first.", d.ScrubbedMillis/1000)
}
