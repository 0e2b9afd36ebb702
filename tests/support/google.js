// A mock of Google Cloud: the embedded broker behind a bearer check, a token endpoint, and Cloud Monitoring and
// Resource Manager responses shaped as their discovery documents say.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Api } from "./api.js";
import { startPubscope, createTempDirectory, startHttpServer } from "./processes.js";

export const SECRETS = { access: "ya29.access-secret", refresh: "1//refresh-secret", client: "client-secret-value" };
const HTTP_STATUS_CODES = {
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  RESOURCE_EXHAUSTED: 429,
  UNAVAILABLE: 503,
  INVALID_ARGUMENT: 400,
  FAILED_PRECONDITION: 400,
  NOT_FOUND: 404,
};
const GAUGE_PATTERN = /num_unacked|unacked_bytes|oldest_unacked/;
/** Points are visible this many minutes late. */
const METRIC_DELAY_MINUTES = 2;
/** A new subscription is NOT_FOUND for this many of the requests that use it. */
const PROPAGATION_REQUEST_COUNT = 1;
const MAX_SNAPSHOT_AGE_SECONDS = 7 * 86_400 - 3_600;

export function createErrorResponse(status, message, reason, metadata) {
  const details = reason && [
    { "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason, domain: "googleapis.com", metadata },
  ];
  return [HTTP_STATUS_CODES[status], { error: { code: HTTP_STATUS_CODES[status], status, message, details } }];
}

export async function startGoogleMock() {
  const broker = await startPubscope(["--in-memory"]);
  const cloud = {
    api: new Api(broker.url, "prod"),
    /** Each as `METHOD path`, with the headers and the number of series returned. */
    calls: [],
    /** May return `[status, body]` or "drop" to replace the mock's response. */
    interceptRequest: () => undefined,
    deniedPermissions: [],
    /** Per-minute values, by the last segment of the metric type. `filtered` is the count of acks by a filter. */
    metrics: {
      num_unacked_messages_by_region: 1284,
      unacked_bytes_by_region: 2_100_000,
      oldest_unacked_message_age_by_region: 134,
      sent_message_count: 120,
      ack_message_count: 60,
      expired_ack_deadlines_count: 6,
      message_sizes: 90,
    },
    pageSize: Infinity,
    isPartial: false,
  };

  async function listTimeSeries(query, call) {
    const filter = query.get("filter");
    const period = Number.parseInt(query.get("aggregation.alignmentPeriod"));
    const [, resource, metric] =
      /^metric\.type="pubsub\.googleapis\.com\/(\w+)\/(\w+)" AND resource\.type="pubsub_\1"/.exec(filter);
    const aligners = GAUGE_PATTERN.test(metric) ? ["ALIGN_MAX", "ALIGN_MEAN"] : ["ALIGN_SUM"];
    if (
      period < 60 ||
      query.get("view") !== "FULL" ||
      filter.length > 2048 ||
      !aligners.includes(query.get("aggregation.perSeriesAligner"))
    ) {
      return createErrorResponse("INVALID_ARGUMENT", "The request does not follow the API.");
    }
    if (!filter.includes(`project="prod"`))
      return createErrorResponse("INVALID_ARGUMENT", "The request would read every project of the metrics scope.");
    const idFilter = /one_of\((.*?)\)/.exec(filter);
    const ids = idFilter
      ? JSON.parse(`[${idFilter[1]}]`)
      : (await cloud.api.listResources(`${resource}s`)).map(({ name }) => name.split("/").pop());
    const [start, end] = ["startTime", "endTime"].map((field) => Date.parse(query.get(`interval.${field}`)));
    const key = filter.includes('delivery_type="filter"') ? "filtered" : metric;
    const value = cloud.metrics[key] * (GAUGE_PATTERN.test(metric) ? 1 : period / 60);
    // A delta metric has no series while it is zero.
    const hasSeries = GAUGE_PATTERN.test(metric) ? value >= 0 : value > 0;
    const points = [];
    for (
      let time = end - (period === 60 ? METRIC_DELAY_MINUTES * 60_000 : 0);
      time > start && hasSeries;
      time -= period * 1000
    ) {
      const typedValue =
        metric === "message_sizes" ? { distributionValue: { count: `${value}`, mean: 1 } } : { int64Value: `${value}` };
      points.push({
        interval: { startTime: new Date(time - period * 1000).toJSON(), endTime: new Date(time).toJSON() },
        value: typedValue,
      });
    }
    const offset = Number(query.get("pageToken") ?? 0);
    const page = points.slice(offset, offset + cloud.pageSize);
    const series = ids
      .filter(() => page.length > 0)
      .map((id) => ({
        resource: { type: `pubsub_${resource}`, labels: { project_id: "prod", [`${resource}_id`]: id } },
        points: page,
      }));
    call.series = Math.max(1, series.length);
    const nextPageToken = offset + page.length < points.length ? `${offset + page.length}` : undefined;
    return [
      200,
      series.length > 0
        ? {
            timeSeries: series,
            nextPageToken,
            executionErrors: cloud.isPartial ? [{ code: 14, message: "region" }] : undefined,
          }
        : {},
    ];
  }

  /** By the path of each new subscription: how many more requests will not find it. */
  const unpropagatedCounts = new Map();

  /**
   * What Google documents, and the embedded broker does not do. Returns undefined if the request should be forwarded.
   */
  function applyGoogleBehaviour(method, pathname, body) {
    const [resourcePath, verb] = pathname.split(":");
    if (method === "PUT" && pathname.includes("/subscriptions/"))
      unpropagatedCounts.set(pathname, PROPAGATION_REQUEST_COUNT);
    if (["pull", "seek"].includes(verb) && unpropagatedCounts.get(resourcePath) > 0) {
      unpropagatedCounts.set(resourcePath, unpropagatedCounts.get(resourcePath) - 1);
      return createErrorResponse("NOT_FOUND", "Resource not found.");
    }
    if (verb === "pull" && JSON.parse(body).returnImmediately) return [200, {}];
    const isTooOld = cloud.metrics.oldest_unacked_message_age_by_region > MAX_SNAPSHOT_AGE_SECONDS;
    if (method === "PUT" && pathname.includes("/snapshots/") && isTooOld) {
      return createErrorResponse(
        "FAILED_PRECONDITION",
        "The subscription's backlog is too old: the snapshot would expire in less than 1 hour.",
      );
    }
    return undefined;
  }

  async function handleRequest({ method, headers, url }, body, signal) {
    const { pathname, searchParams } = new URL(url, "http://host");
    const call = { line: `${method} ${pathname}`, headers, series: 0, body: String(body) };
    cloud.calls.push(call);
    const forward = async () => {
      const response = await fetch(broker.url + url, { method, signal, ...(body.length > 0 && { body }) });
      return [response.status, await response.json()];
    };
    const injected = await cloud.interceptRequest(call.line, forward);
    if (injected) return injected;
    if (pathname === "/token") return [200, { access_token: SECRETS.access, token_type: "Bearer", expires_in: 3600 }];
    if (headers.authorization !== `Bearer ${SECRETS.access}`)
      return createErrorResponse("UNAUTHENTICATED", "Request had invalid authentication credentials.");
    if (pathname.endsWith("/timeSeries")) return listTimeSeries(searchParams, call);
    if (pathname === "/v3/projects:search")
      return [200, { projects: ["prod", "staging"].map((projectId) => ({ projectId, state: "ACTIVE" })) }];
    if (pathname.startsWith("/v3/projects/prod")) return [200, method === "GET" ? { name: "projects/4711" } : {}];
    if (pathname.endsWith(":testIamPermissions"))
      return [
        200,
        {
          permissions: JSON.parse(body).permissions.filter(
            (permission) => !cloud.deniedPermissions.includes(permission),
          ),
        },
      ];
    return applyGoogleBehaviour(method, pathname, body) ?? forward();
  }

  const server = await startHttpServer(async (request, response, body) => {
    const abortController = new AbortController();
    response.on("close", () => abortController.abort());
    const result = await handleRequest(request, body, abortController.signal);
    if (result === "drop") return response.destroy();
    response.writeHead(result[0], { "content-type": "application/json" }).end(JSON.stringify(result[1]));
  });

  /** Returns the environment variables that authenticate pubscope with the mock. */
  const createCredentialsEnv = (fields = {}) => {
    const path = join(createTempDirectory(), "adc.json");
    const user = {
      type: "authorized_user",
      client_id: "id",
      client_secret: SECRETS.client,
      refresh_token: SECRETS.refresh,
      token_uri: `${server.url}/token`,
    };
    writeFileSync(path, JSON.stringify({ ...user, ...fields }));
    return { GOOGLE_APPLICATION_CREDENTIALS: path };
  };
  return Object.assign(cloud, {
    url: server.url,
    createCredentialsEnv,
    startPubscope: (flags = [], env = createCredentialsEnv()) =>
      startPubscope(["--google", "--endpoint", server.url, "--project", "prod", ...flags], { env }),
    stop: () => Promise.all([server.stop(), broker.stop()]),
  });
}
