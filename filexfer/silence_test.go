package filexfer_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/middleware"
)

func TestASilentStoreHoldsNoRequestBeyondItsBudget(t *testing.T) {
	const budget = 3 * time.Second
	inBubble(t, func(t *testing.T, c client) {
		id := c.create(4)
		c.patch(id, 0, "ab").is(204)
		mend := c.fail("silent blobs")
		for name, request := range map[string]func() answer{
			"PATCH":    func() answer { return c.patch(id, 2, "xx") },
			"one-shot": func() answer { return c.do("POST", "/objects", "xx") },
		} {
			begun := time.Now()
			assert.GreaterOrEqual(t, request().Status, http.StatusInternalServerError, name)
			assert.Equal(t, budget, time.Since(begun), name)
		}
		mend()
		c.head(id).has("Upload-Offset", "2")
		c.patch(id, 2, "cd").is(204)
		c.serves(id, "abcd")
	}, func(s *site) { s.behind = middleware.StreamBudget(budget, time.Minute) })
}
