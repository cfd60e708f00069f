package receipts

import (
	"crypto/sha256"
	"encoding/binary"
)

const (
	// sieveWords is what all of a book's sieves may take together: 64 MiB.
	sieveWords = 8 << 20
	// Each layer is growth times the one before, so a quiet topic costs little and a busy one has few.
	firstLayerWords = 128
	growth          = 4
	// With these, a full layer passes about 1 in 200 of the digests that it never had.
	digestsPerWord = 4
	bitsPerDigest  = 6
)

// sieve is a Bloom filter of one generation's digests, in memory alone. Nearly every send is a
// first one, and the sieve spares it the search of the state store, which would be its largest cost.
// The zero value has missed some digests, and passes all.
type sieve struct {
	// complete says that it was given every digest of its generation.
	complete bool
	layers   [][]uint64
	// free is how many more digests the last layer takes.
	free int
}

// probe needs no hash of its own, since a digest is one.
func probe(digest *[sha256.Size]byte) (word, mask uint64) {
	for _, b := range digest[8 : 8+bitsPerDigest] {
		mask |= 1 << (b % 64)
	}
	return binary.LittleEndian.Uint64(digest[:]), mask
}

// passes reports false only for a digest that is not in the generation.
func (s *sieve) passes(digest *[sha256.Size]byte) bool {
	word, mask := probe(digest)
	for _, layer := range s.layers {
		if layer[word&uint64(len(layer)-1)]&mask == mask {
			return true
		}
	}
	return !s.complete
}

// add takes the words that it needs from spare. If there are too few, the sieve gives up.
func (s *sieve) add(digest *[sha256.Size]byte, spare *int) {
	if !s.complete {
		return
	}
	if s.free == 0 {
		words := firstLayerWords
		if len(s.layers) > 0 {
			words = growth * len(s.layers[len(s.layers)-1])
		}
		if words > *spare {
			s.giveUp(spare)
			return
		}
		*spare -= words
		s.layers, s.free = append(s.layers, make([]uint64, words)), words*digestsPerWord
	}
	layer := s.layers[len(s.layers)-1]
	word, mask := probe(digest)
	layer[word&uint64(len(layer)-1)] |= mask
	s.free--
}

// giveUp returns its words to spare.
func (s *sieve) giveUp(spare *int) {
	for _, layer := range s.layers {
		*spare += len(layer)
	}
	*s = sieve{}
}
