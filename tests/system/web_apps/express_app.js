// An Express app that prints each order or event as it has parsed it. It trusts its input, as many do.
const { HTTP } = require("cloudevents");
const express = require("express");

const failed = new Set();
const app = express();

app.post("/orders", express.json(), async (request, response) => {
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

app.post("/events", express.raw({ type: () => true }), (request, response) => {
  // The SDK parses only text, so its users have to tell text from bytes.
  const isText = /json|^text\//.test(request.get("content-type"));
  const body = request.body?.length ? request.body : undefined;
  const event = HTTP.toEvent({ headers: request.headers, body: isText ? body?.toString() : body });
  event.validate();
  const { data, data_base64, ...attributes } = event;
  console.log(JSON.stringify({
    offset: Number(request.get("weir-offset")),
    weir_id: request.get("weir-id"),
    attributes,
    data: ArrayBuffer.isView(data) ? { bytes: [...data] } : (data ?? null),
  }));
  response.sendStatus(204);
});

const server = app.listen(0, "127.0.0.1", () => {
  console.error(`running on http://127.0.0.1:${server.address().port}`);
});
