package permit

import (
	"net/netip"
	"testing"

	"github.com/contrailmq/contrail/internal/access"
)

func TestAHandlerWithoutANeedIsDeniedEvenWhereAllElseIsAllowed(t *testing.T) {
	anybody := new(access.Guard).Anonymous(netip.MustParseAddr("127.0.0.1"))
	if err := Admin("change").Check(anybody, nil); err != nil {
		t.Fatal(err)
	}
	for _, need := range []Need{{}, Need{}.Audited("change"), Account().And(Need{})} {
		if need.Check(anybody, nil) == nil {
			t.Errorf("%+v is met", need)
		}
	}
}
