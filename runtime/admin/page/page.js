// Draws /status once a second. Whatever it says reaches the page as text nodes, never as markup.

/**
 * @typedef {{ offset: number, key: ?string, route: ?string, state: string, attempts: number,
 *     age_ms: number, due_in_ms: number, error: ?string, in_log: boolean, tenant: ?string }} Holder
 * @typedef {{ id: string, route: ?string, state: string, running: number, buffered: number,
 *     in_log: number }} Tenant
 * @typedef {{ topic: string, partition: number, verdict: string, watermark: number, lag: number,
 *     backlog: number, oldest: ?Holder }} Partition
 * @typedef {{ calls: number, reason: string, because: string }} Limit
 * @typedef {{ name: string, ignores: boolean, paused: boolean, breaker: string, limit: Limit,
 *     metrics: Record<string, number> }} Route
 * @typedef {{ name: string, group: string, member: boolean, paused: boolean, breaker: string,
 *     limit: Limit, routes: Route[], tenants: Tenant[],
 *     metrics: Record<string, number>, histograms: Record<string, number[]>,
 *     partitions: Partition[] }} Lane
 * @typedef {{ code: string, lane: ?string, route: ?string, cause: string, advice: string,
 *     tenant: ?string, key: ?string, error: ?string }} Conclusion
 * @typedef {{ ago_ms: number, lane: ?string, level: string, text: string }} Happening
 * @typedef {{ version: string, pid: number, group: string, state: string, uptime_ms: number,
 *     details: boolean, diagnosis: Conclusion[], risks: string[], lanes: Lane[], events: Happening[],
 *     bucket_bounds_us: number[] }} Status
 * @typedef {{ at: number, values: Record<string, number> }} Point NaN where there is no value.
 * @typedef {{ name: string, tone: string }} Series
 * @typedef {{ id: string, title: string, unit: string, format: (value: number) => string,
 *     series: Series[] }} Chart
 */

const REFRESH_MS = 1000;
const TIMEOUT_MS = 5000;
const SHORTEST_SPAN_MS = 30_000;
const LONGEST_SPAN_MS = 300_000;
const PARTITIONS_SHOWN = 100;
const EVENTS_SHOWN = 10;
const VERDICTS_BY_URGENCY = ["error", "stalled", "paused", "lagging", "running"];
const FAILURES = ["failed", "timed_out", "crashed", "rejected", "unavailable"];

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
const count = (value) => (value < 0 ? "–" : value.toLocaleString("en"));

/** @param {number} ms */
function duration(ms) {
  /** @type {[number, string][]} */
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];
  const [size, unit] = units.find(([least]) => ms >= least) ?? [1, "ms"];
  const amount = ms / size;
  return `${amount < 10 ? Number(amount.toPrecision(2)) : Math.round(amount)} ${unit}`;
}

/** @type {Chart[]} */
const CHARTS = [
  { id: "throughput", title: "Throughput", unit: "calls a second", format: compact.format,
    series: [{ name: "handled", tone: "blue" }, { name: "failed", tone: "bad" }] },
  { id: "lag", title: "Lag", unit: "records past the watermark", format: compact.format,
    series: [{ name: "main", tone: "blue" }, { name: "retry", tone: "warn" }] },
  { id: "latency", title: "Latency", unit: "of handler calls", format: duration,
    series: [{ name: "median", tone: "blue" }, { name: "p99", tone: "violet" }] },
];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} classes @param {(Node | string)[]} children */
function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  node.className = classes;
  node.append(...children);
  return node;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, String(value));
  }
  node.textContent = text;
  return node;
}

/** @param {string} text @param {string} tone */
const badge = (text, tone = text) => element("span", `badge ${tone}`, text);

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Charts.

/** Interpolates within a bucket. @param {number[]} counts @param {number[]} boundsUs @param {number} share */
function quantileMs(counts, boundsUs, share) {
  let rank = sum(counts) * share;
  for (const [i, inBucket] of counts.entries()) {
    if (inBucket > 0 && rank <= inBucket) {
      const low = boundsUs[i - 1] ?? 0;
      return (low + ((boundsUs[i] ?? low) - low) * (rank / inBucket)) / 1000;
    }
    rank -= inBucket;
  }
  return NaN;
}

/** @param {Status} before @param {Status} now @returns {Point} */
function measure(before, now) {
  const seconds = (now.uptime_ms - before.uptime_ms) / 1000;
  /** @param {(lane: Lane) => number} read */
  const growth = (read) => sum(now.lanes.map(read)) - sum(before.lanes.map(read));
  const calls = [...now.bucket_bounds_us, Infinity].map((_, i) =>
    growth((lane) => lane.histograms.handler_duration_seconds[i]));
  const lags = now.lanes.map((lane) =>
    [lane.name, sum(lane.partitions.map(({ lag }) => Math.max(lag, 0)))]);
  return {
    at: now.uptime_ms,
    values: {
      handled: growth((lane) => lane.metrics.records_handled_total) / seconds,
      failed: growth((lane) => sum(FAILURES.map((how) => lane.metrics[`calls_${how}_total`]))) / seconds,
      median: quantileMs(calls, now.bucket_bounds_us, 0.5),
      p99: quantileMs(calls, now.bucket_bounds_us, 0.99),
      ...Object.fromEntries(lags),
    },
  };
}

/** The next round number whose half is round too. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {Chart} chart @param {Point[]} points @param {number} width */
function plot(chart, points, width) {
  const [left, top, bottom] = [46, 8, 112];
  const end = points[points.length - 1]?.at ?? 0;
  const span = Math.max(SHORTEST_SPAN_MS, end - (points[0]?.at ?? 0));
  const values = points.flatMap((point) => chart.series.map(({ name }) => point.values[name] || 0));
  const ceiling = roundUp(Math.max(...values, 2));
  /** @param {number} at */
  const x = (at) => width - 2 - ((end - at) / span) * (width - 2 - left);
  /** @param {number} value */
  const y = (value) => bottom - (value / ceiling) * (bottom - top);

  const svg = shape("svg", { role: "img", "aria-label": `${chart.title} over time` });
  for (const value of [0, ceiling / 2, ceiling]) {
    svg.append(
      shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, chart.format(value)));
  }
  svg.append(
    shape("text", { x: left, y: bottom + 15 }, `${duration(span)} ago`),
    shape("text", { x: width, y: bottom + 15, "text-anchor": "end" }, "now"));
  for (const { name, tone } of chart.series) {
    const known = points.filter((point) => Number.isFinite(point.values[name]));
    if (known.length > 0) {
      const line = known.map((point) => `${x(point.at)},${y(point.values[name])}`).join(" ");
      const floor = `${x(known[known.length - 1].at)},${bottom} ${x(known[0].at)},${bottom}`;
      svg.append(
        shape("polygon", { class: `area ${tone}`, points: `${line} ${floor}` }),
        shape("polyline", { class: `curve ${tone}`, points: line }));
    }
  }
  return svg;
}

/** @param {Chart} chart @param {Point[]} points */
function drawChart(chart, points) {
  const latest = points[points.length - 1]?.values ?? {};
  const legend = chart.series.map(({ name, tone }) => element("span", `faint ${tone}`,
    element("b", "", Number.isFinite(latest[name]) ? chart.format(latest[name]) : "–"), name));
  const title = element("h2", "", `${chart.title} `, element("small", "", chart.unit));
  const figure = byId(chart.id);
  figure.replaceChildren(title, element("p", "legend", ...legend));
  figure.append(plot(chart, points, title.clientWidth));
}

// The rest of the page.

/** weir's own advice marks commands with backticks. @param {string} text */
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));

/** @param {string} label @param {?string} text */
const detail = (label, text) => (text === null ? [] : [element("p", "faint", `${label} `, element("code", "", text))]);

/** @param {string} id */
const tenantName = (id) => (id === "" ? element("span", "faint", "(no id)") : element("code", "", id));

/** @param {Status} status */
function drawDiagnosis({ diagnosis, risks, state }) {
  const cards = diagnosis.map(({ lane, route, cause, advice, tenant, key, error }) => element("div", "card warn",
    element("p", "", ...(lane === null ? [] : [badge(`${lane} lane`, "warn"), " "]),
      ...(route === null ? [] : [badge(`route ${route}`, "warn"), " "]), element("b", "", cause)),
    element("p", "", ...withCode(advice)),
    ...(tenant === null ? [] : [element("p", "faint", "Tenant ", tenantName(tenant))]),
    ...detail("Key", key), ...detail("Error", error)));
  const calm = element("div", "card good", element("b", "", "No bottleneck."), " Nothing holds the lanes up.");
  byId("findings").hidden = cards.length === 0;
  byId("findings").textContent = `${cards.length} to look at`;
  const riskCard = element("div", "card warn", element("p", "", element("b", "", "Risks to records")),
    ...risks.map((risk) => element("p", "", ...withCode(risk))));
  byId("diagnosis").replaceChildren(...(cards.length === 0 && state === "running" ? [calm] : cards),
    ...(risks.length > 0 ? [riskCard] : []));
}

/** @param {string} label @param {string} reading @param {number} share */
function gauge(label, reading, share) {
  const fill = element("div", "");
  fill.style.width = `${Math.min(share, 1) * 100}%`;
  return element("div", "",
    element("p", "", element("span", "faint", label), reading), element("div", "bar", fill));
}

/** @param {Lane} lane */
function laneCard({ name, group, member, paused, breaker, limit, metrics, routes }) {
  const figures = {
    Consumed: metrics.records_consumed_total,
    Handled: metrics.records_handled_total,
    Retried: metrics.records_retried_total,
    "Dead letters": metrics.records_dead_lettered_total,
    Duplicates: metrics.dedup_hits_total,
    "Parked keys": metrics.parked_keys,
    ...(metrics.backlog_records > 0 ? { "Left in the log": metrics.backlog_records } : {}),
    ...(metrics.records_ignored_total > 0 ? { Ignored: metrics.records_ignored_total } : {}),
    ...(metrics.records_undecodable_total > 0 ? { Undecodable: metrics.records_undecodable_total } : {}),
  };
  const fullness = Math.max(metrics.buffered_records / metrics.buffer_limit_records,
    metrics.buffered_bytes / metrics.buffer_limit_bytes);
  return element("div", "card",
    element("h2", "", `${name[0].toUpperCase()}${name.slice(1)} lane`, element("small", "", group),
      ...(paused ? [badge("paused")] : []),
      member ? badge("in its group", "good") : badge("not in its group", "warn"),
      ...(metrics.overdue_calls > 0 ? [badge(`${count(metrics.overdue_calls)} overdue`, "warn")] : []),
      ...(metrics.undecoded_records > 0 ? [badge(`${count(metrics.undecoded_records)} await a schema`, "warn")] : []),
      badge(`breaker ${breaker}`, breaker)),
    element("div", "gauges",
      gauge("Busy workers", `${count(metrics.busy_workers)} of ${count(metrics.workers)}`,
        metrics.busy_workers / metrics.workers),
      gauge("Buffer", `${count(metrics.buffered_records)} of ${count(metrics.buffer_limit_records)}`, fullness)),
    ...(limit.reason === "fixed" || routes.length > 0 ? []
      : [element("p", "faint", `Limit of ${count(limit.calls)} at once: ${limit.because}.`)]),
    element("dl", "", ...Object.entries(figures).map(([label, value]) =>
      element("div", "", element("dt", "", label), element("dd", "", count(value))))));
}

/** @param {Route} route */
function routeState({ ignores, paused, breaker, limit, metrics }) {
  if (ignores) {
    return [`${count(metrics.records_ignored_total)} ignored`];
  }
  return [
    ...(paused ? [badge("paused"), " "] : []),
    badge(`breaker ${breaker}`, breaker),
    ...(metrics.overdue_calls > 0 ? [" ", badge(`${count(metrics.overdue_calls)} overdue`, "warn")] : []),
    ...(limit.calls < metrics.workers ? [` Limit of ${count(limit.calls)} at once: ${limit.because}.`] : []),
  ];
}

/** @param {Lane[]} lanes */
function drawRoutes(lanes) {
  const counted = ["buffered_records", "records_handled_total", "records_retried_total", "records_dead_lettered_total"];
  const rows = lanes.flatMap((lane) => lane.routes.map((route) => element("tr", "",
    element("td", "", route.name),
    element("td", "", lane.name),
    element("td", "number", `${count(route.metrics.busy_workers)} of ${count(route.metrics.workers)}`),
    ...counted.map((name) => element("td", "number", count(route.metrics[name]))),
    element("td", "", ...routeState(route)))));
  byId("routes-card").hidden = rows.length === 0;
  byId("routes").replaceChildren(...rows);
}

/** @param {Lane[]} lanes */
function drawTenants(lanes) {
  const rows = lanes.flatMap((lane) => lane.tenants.map(({ id, route, state, running, buffered, in_log }) =>
    element("tr", "",
      element("td", "", tenantName(id)),
      element("td", "", route === null ? lane.name : `${lane.name}, route ${route}`),
      element("td", "", badge(state, { down: "bad", running: "good" }[state] ?? "warn")),
      ...[running, buffered, in_log].map((value) => element("td", "number", count(value))))));
  const all = sum(lanes.map((lane) => lane.metrics.tenants));
  byId("tenants-note").textContent = all > rows.length
    ? `${rows.length} of ${count(all)}: those that are down, then the busiest` : "with unfinished records";
  byId("tenants-card").hidden = rows.length === 0;
  byId("tenants").replaceChildren(...rows);
}

/** @param {?Holder} holder */
function heldBy(holder) {
  if (holder === null) {
    return [];
  }
  const facts = [
    holder.due_in_ms > 0 ? `${holder.state}, due in ${duration(holder.due_in_ms)}` : holder.state,
    `${duration(holder.age_ms)} old`,
    ...(holder.in_log ? ["left in the log"] : []),
    ...(holder.route === null ? [] : [`route ${holder.route}`]),
    ...(holder.attempts > 0 ? [`attempt ${holder.attempts} failed`] : []),
  ];
  const key = holder.key === null ? [] : [" ", element("code", "", holder.key)];
  const tenant = holder.tenant === null ? [] : [", tenant ", tenantName(holder.tenant)];
  return [facts.join(", "), ...tenant, ...key, ...detail("Error", holder.error)];
}

/** @param {Lane[]} lanes */
function drawPartitions(lanes) {
  /** @param {Partition} partition */
  const urgency = ({ verdict }) => VERDICTS_BY_URGENCY.indexOf(verdict);
  const all = lanes.flatMap((lane) => lane.partitions).sort((a, b) => urgency(a) - urgency(b));
  byId("partitions-note").textContent = all.length > PARTITIONS_SHOWN
    ? `the ${PARTITIONS_SHOWN} most urgent of ${count(all.length)}` : `${all.length} assigned`;
  byId("partitions").replaceChildren(...all.slice(0, PARTITIONS_SHOWN).map((partition) => element("tr", "",
    element("td", "", `${partition.topic}[${partition.partition}]`),
    element("td", "", badge(partition.verdict)),
    element("td", "number", partition.watermark < 0 ? "–" : String(partition.watermark)),
    element("td", "number", count(partition.lag)),
    element("td", "number", count(partition.backlog)),
    element("td", "", ...heldBy(partition.oldest)))));
}

/** @param {Happening} event */
const eventItem = ({ level, lane, text, ago_ms }) => element("li", level,
  element("span", "", element("span", "faint", lane === null ? "" : `${lane} · `), text),
  element("time", "", ago_ms < REFRESH_MS ? "now" : `${duration(ago_ms - (ago_ms % 1000))} ago`));

/** @param {string} text @param {string} tone */
function drawState(text, tone) {
  Object.assign(byId("state"), { textContent: text, className: `badge ${tone}` });
}

/** @param {Status} status @param {Point[]} points */
function draw(status, points) {
  document.title = `${status.group} · weir`;
  byId("group").textContent = status.group;
  byId("about").textContent = `${status.version} · pid ${status.pid} · up ${duration(status.uptime_ms)}`;
  byId("privacy").hidden = status.details;
  drawState(status.state, status.state);
  drawDiagnosis(status);
  CHARTS.forEach((chart) => drawChart(chart, points));
  byId("lanes").replaceChildren(...status.lanes.map(laneCard));
  drawRoutes(status.lanes);
  drawTenants(status.lanes);
  drawPartitions(status.lanes);
  byId("events").replaceChildren(...status.events.slice(0, EVENTS_SHOWN).map(eventItem));
}

/** @returns {Promise<?Status>} */
async function ask() {
  try {
    const response = await fetch("status", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** @param {?Status} before @param {Point[]} points */
async function refresh(before, points) {
  const status = await ask();
  document.body.classList.toggle("offline", status === null);
  if (status === null) {
    drawState("no answer", "bad");
  } else {
    const restarted = before === null || status.pid !== before.pid || status.uptime_ms < before.uptime_ms;
    if (restarted) {
      points = [];
    } else if (status.uptime_ms > before.uptime_ms) {
      points = [...points, measure(before, status)].filter(({ at }) => status.uptime_ms - at <= LONGEST_SPAN_MS);
    }
    // Redrawing would drop a selection that someone is about to copy.
    if (document.getSelection()?.isCollapsed ?? true) {
      draw(status, points);
    }
  }
  setTimeout(refresh, REFRESH_MS, status ?? before, points);
}

refresh(null, []);
