package api_test

import (
	"net/http"
	"testing"
)

func TestATopicsDedupWindow(t *testing.T) {
	u := open(t)
	u.post("/topics", `{"topic":"orders","dedupWindow":"600s"}`).has()
	u.post("/topics/orders/update", `{"dedupWindow":"2d"}`).is(http.StatusBadRequest, "1s to 24h")
	u.get("/topics/orders").has("data.brokers.dedupWindow", "10m")
	u.post("/topics/orders/update", `{"dedupWindow":"1h"}`).has()
	u.get("/topics/orders").has("data.brokers.dedupWindow", "1h")
}
