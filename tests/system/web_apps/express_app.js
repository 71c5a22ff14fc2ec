// An Express app that prints each order as it has parsed it. It trusts its input, as many do.
const express = require("express");

const failed = new Set();
const app = express();
app.use(express.json());

app.post("/orders", async (request, response) => {
  const order = request.body ?? {};
  if (order.kind === "flaky" && !failed.has(order.id)) {
    failed.add(order.id);
    return response.sendStatus(500);
  }
  if (order.kind === "slow") {
    await new Promise((resolve) => setTimeout(resolve, 2500));
  }
  console.log(JSON.stringify(order));
  response.sendStatus(204);
});

const server = app.listen(0, "127.0.0.1", () => {
  console.error(`running on http://127.0.0.1:${server.address().port}`);
});
