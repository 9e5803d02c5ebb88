package problem_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/biplane/biplane/middleware/problem"
)

// The client gets the code and the message. The cause is for the access log.
func ExampleWrite() {
	err := problem.New(http.StatusConflict, "name_taken", "That name is taken.").Because(errors.New("UNIQUE constraint failed"))

	w := httptest.NewRecorder()
	problem.Write(w, httptest.NewRequest("POST", "/projects", nil), err)
	fmt.Print(w.Body)
	// Output: {"type":"about:blank","title":"Conflict","status":409,"code":"name_taken","message":"That name is taken."}
}
