package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/indoubt-go/indoubt/contracts"
	"github.com/indoubt-go/indoubt/keystore/memstore"
	"github.com/indoubt-go/indoubt/review"
	"github.com/indoubt-go/indoubt/telemetry"
	"github.com/indoubt-go/indoubt/transport"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()
	store, logger := memstore.New(), slog.Default()
	providers := []contracts.Contract{{Name: "billing", BaseURL: api.URL}}

	observer, err := telemetry.New(telemetry.Config{Contracts: providers, Logger: logger})
	if err != nil {
		log.Panic(err)
	}
	guard, err := transport.New(transport.Config{
		Store: store, Account: "main", Contracts: providers,
		Logger: logger, Observer: observer,
	})
	if err != nil {
		log.Panic(err)
	}
	client := guard.Wrap(&http.Client{Transport: telemetry.NewTransport(nil)})

	queue, err := review.New(review.Config{Guard: guard})
	if err != nil {
		log.Panic(err)
	}
	go func() {
		if err := observer.Watch(ctx, queue); err != nil {
			logger.Error("no gauges", "error", err)
		}
	}()

	for range 2 {
		req, _ := http.NewRequestWithContext(transport.WithOperation(ctx, "order-8812"), http.MethodPost, api.URL, nil)
		if resp, err := client.Do(req); err == nil {
			resp.Body.Close()
		}
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.SpanKind(), span.Name())
	}
	// Output:
	// client POST
	// internal write billing
	// internal write billing
}
