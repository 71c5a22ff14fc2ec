-- The tables of the example handler, handlers/orders.c.
CREATE TABLE IF NOT EXISTS orders (
    order_id   text PRIMARY KEY,
    state      text NOT NULL CHECK (state IN ('created', 'paid', 'shipped')),
    updated_at timestamptz NOT NULL DEFAULT now()
);

-- It needs no unique index to hold each event once: weir's dedup row is in the same transaction.
CREATE TABLE IF NOT EXISTS order_events (
    event_id   text NOT NULL,
    event_type text NOT NULL,
    order_id   text NOT NULL REFERENCES orders,
    applied_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
