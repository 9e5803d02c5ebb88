package prom_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/prom"
)

func Example() {
	registry := prometheus.NewRegistry()
	meter, err := prom.New(prom.Config{Registerer: registry})
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/todos/{id}", func(http.ResponseWriter, *http.Request) {})
	middleware.Metrics(meter)(mux).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/todos/7", nil))

	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "biplane_requests_total") {
			fmt.Print(line)
		}
	}
	// Output: biplane_requests_total{method="GET",plane="",route="/todos/{id}",status="200"} 1
}
