// Takes batches of orders from weir, and ships each one exactly once.
import express from "express";
import pg from "pg";

const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL,
  max: 10, // [main] workers + [retry] workers
  connectionTimeoutMillis: 5000, // well within weir's deadline
});
// Without these listeners, a lost connection ends the process.
pool.on("error", () => {});
pool.on("connect", (db) => db.on("error", (error) => console.error(error.message)));

async function takeOrder(db, record) {
  const { sku, quantity } = record.value ?? {};
  if (typeof sku !== "string" || sku === "" || !Number.isInteger(quantity) || quantity <= 0) {
    // Before first_time, so that the dead letter can be replayed.
    return { verdict: "reject", error: "an order needs a sku and a positive quantity" };
  }

  const { rows } = await db.query("SELECT weir.first_time($1)", [record.id]);
  if (rows[0].first_time) {
    await db.query("INSERT INTO shipments (sku, quantity) VALUES ($1, $2)", [sku, quantity]);
  }

  // A repeat emits the same again, because the first reply may never have reached weir.
  return { emit: [{ topic: "invoices", key: sku, value: { id: record.id, sku, quantity } }] };
}

const app = express();
// The default is 100kb. A batch takes up to [handler] batch.bytes, 1MB, and a large record more.
app.use(express.json({ limit: "10mb" }));

// An exception rolls the batch back and answers 500. weir then sends its records one by one.
app.post("/orders", async (request, response) => {
  const db = await pool.connect().catch((error) => console.error(error.message));
  if (!db) {
    return response.status(503).send("no database connection"); // weir waits, and spends no attempt
  }
  try {
    await db.query("BEGIN");
    const results = [];
    for (const [index, record] of request.body.records.entries()) {
      results.push({ index, ...(await takeOrder(db, record)) });
    }
    await db.query("COMMIT");
    response.json({ results });
  } catch (error) {
    await db.query("ROLLBACK");
    throw error;
  } finally {
    db.release();
  }
});

const server = app.listen(process.env.PORT ?? 8080, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`listening on port ${server.address().port}`);
});
