// Takes batches of orders from weir, and ships each one exactly once.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type order struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

type record struct {
	ID    string          `json:"id"`
	Value json.RawMessage `json:"value"` // not order, or one bad record would fail the whole request
}

type message struct {
	Topic string `json:"topic"`
	Key   string `json:"key"`
	Value any    `json:"value"`
}

type result struct {
	Index   int       `json:"index"`
	Verdict string    `json:"verdict,omitempty"`
	Error   string    `json:"error,omitempty"`
	Emit    []message `json:"emit,omitempty"`
}

func takeOrder(ctx context.Context, tx pgx.Tx, r record) (result, error) {
	var o order
	if json.Unmarshal(r.Value, &o) != nil || o.SKU == "" || o.Quantity <= 0 {
		// Before first_time, so that the dead letter can be replayed.
		return result{Verdict: "reject", Error: "an order needs a sku and a positive quantity"}, nil
	}

	var firstTime bool
	if err := tx.QueryRow(ctx, "SELECT weir.first_time($1)", r.ID).Scan(&firstTime); err != nil {
		return result{}, err
	}
	if firstTime {
		const insert = "INSERT INTO shipments (sku, quantity) VALUES ($1, $2)"
		if _, err := tx.Exec(ctx, insert, o.SKU, o.Quantity); err != nil {
			return result{}, err
		}
	}

	// A repeat emits the same again, because the first reply may never have reached weir.
	invoice := map[string]any{"id": r.ID, "sku": o.SKU, "quantity": o.Quantity}
	return result{Emit: []message{{Topic: "invoices", Key: o.SKU, Value: invoice}}}, nil
}

// An error rolls the batch back and answers 500. weir then sends its records one by one.
func takeOrders(pool *pgxpool.Pool) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		var batch struct{ Records []record }
		if err := json.NewDecoder(request.Body).Decode(&batch); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}

		ctx := request.Context()
		tx, err := pool.Begin(ctx)
		if err != nil {
			// weir waits, and spends no attempt.
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		defer tx.Rollback(ctx)

		results := make([]result, len(batch.Records))
		for i, r := range batch.Records {
			if results[i], err = takeOrder(ctx, tx, r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			results[i].Index = i
		}
		if err := tx.Commit(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(map[string]any{"results": results})
	}
}

func main() {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	config.MaxConns = 10                               // [main] workers + [retry] workers
	config.ConnConfig.ConnectTimeout = 5 * time.Second // well within weir's deadline
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "8080"))
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", listener.Addr())
	http.Handle("POST /orders", takeOrders(pool))
	log.Fatal(http.Serve(listener, nil))
}
