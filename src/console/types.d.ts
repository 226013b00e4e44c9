// The fields of the HTTP API's responses that the console reads. See docs/reference/api.md.

type Status =
  | "DRAFT"
  | "PENDING_PAYMENT"
  | "PENDING_STORE_ACCEPT"
  | "ACCEPTED"
  | "IN_PREPARATION"
  | "READY_FOR_PICKUP"
  | "COMPLETED"
  | "NO_SHOW"
  | "PAYMENT_FAILED"
  | "CANCELED"
  | "REFUND_IN_PROGRESS"
  | "REFUNDED"
  | "FAILED";

interface Caller {
  name: string;
  role: string;
  store_id: string | null;
  now: string;
  read_only: boolean;
}

/** The body of an error response. */
interface ProblemDetails {
  code?: string;
  detail?: string;
  order_status?: Status;
}

interface Store {
  store_id: string;
  name: string;
  time_zone: string;
  shortcuts?: { skip_start: boolean; late_pickup: boolean };
  state?: StoreState;
}

interface StoreState {
  paused: boolean;
  paused_until?: string | null;
  pause_reason?: string | null;
  open?: boolean;
  next_open?: string | null;
  breaker_open?: boolean;
  awaiting_terminal?: boolean;
}

/** The order fields that every role receives, including the display role. */
interface OrderSummary {
  order_id: string;
  pickup_number: number;
  status: Status;
  version?: number;
  deadline?: string | null;
  promised_at?: string;
}

interface SelectedOption {
  id: string;
  name: string;
  /** Null, as is `group_name`, on an order that release 0.1.0 placed. */
  group_id: string | null;
  group_name: string | null;
}

interface Line {
  line_id: number;
  sku: string;
  name: string;
  quantity: number;
  refunded_quantity: number;
  total: number;
  tax_rate_bp: number;
  note: string | null;
  option_details: SelectedOption[];
}

interface Ticket extends OrderSummary {
  store_id: string;
  version: number;
  deadline: string | null;
  currency: string;
  subtotal: number;
  discount: number;
  tax: number;
  tax_included: boolean;
  fees: { name: string; amount: number }[];
  tip: number;
  total: number;
  refunded_amount: number;
  placed_at: string;
  promised_at: string;
  pickup_at: string | null;
  business_day: string;
  fulfillment: "pickup" | "dine_in" | "delivery";
  customer_id: string | null;
  channel: string | null;
  external_id: string | null;
  note: string | null;
  metadata: object | null;
  lines: Line[];
}

interface Attempt {
  cause: string;
  actor: string;
  at: string;
  reason?: string;
}
interface TimelineEntry extends Attempt {
  from: Status;
  to: Status;
}
/** An element of an order's `refusals`. */
interface FailedCommand extends Attempt {
  code: string;
  order_status: Status;
}

interface Payment {
  payment_id: string;
  amount: number;
  method?: string | null;
  accepted: boolean;
  at: string;
}

interface Refund {
  refund_id: string;
  payment_id: string;
  amount: number;
  at: string;
  status: "pending" | "completed" | "failed";
  external_refund_id: string | null;
}

interface Order extends Ticket {
  payments: Payment[];
  refunds: Refund[];
  timeline: TimelineEntry[];
  refusals: FailedCommand[];
}

interface Snapshot {
  orders: OrderSummary[];
  paused?: boolean;
  paused_until?: string;
}

/**
 * An order's refund totals in `refund.*` events. Absent if release 0.1.0 logged the event, and for
 * the display role.
 */
interface RefundTotals {
  refunded_amount: number;
  refunded_quantities: Pick<Line, "line_id" | "refunded_quantity">[];
}

interface FeedEvent {
  type: string;
  data: Partial<OrderSummary & RefundTotals> & { paused?: boolean; until?: string | null };
}

type Rate = "rejection" | "timeout" | "no_show" | "payment_failure";

interface OrderStats {
  open: Partial<Record<Status, number>>;
  last_hour: Record<string, number>;
  rates: Record<Rate, number | null>;
}

interface StoreStats extends OrderStats {
  store_id: string;
  name: string;
  paused: boolean;
  breaker_open: boolean;
}

interface Distribution {
  p50: number | null;
  p90: number | null;
  p99: number | null;
}

interface StatsInterval {
  at: string;
  placed: number;
  completed: number;
  lost: number;
  command_p99_seconds: number | null;
  sync_p99_seconds: number | null;
}

interface Stats extends OrderStats {
  at: string;
  since: string;
  series: StatsInterval[];
  store_count: number;
  stores: StoreStats[];
  dwell_seconds: Partial<Record<Status, Distribution>>;
  carts: Record<
    "stored" | "created" | "merged" | "expired" | "checked_out" | "sold_out_at_checkout",
    number
  >;
}

interface Alert {
  kind: string;
  subject: string;
  detail: string;
  raised_at: string;
}
interface AlertList {
  alerts: Alert[];
  counts: Record<string, number>;
}

interface ParkedEvent {
  subject: string;
  sequence: string;
  type: string;
  error: string;
  events: number;
}

interface Sink {
  name: string;
  kind: string;
  state: "shipping" | "retrying" | "stopped" | "held";
  cursor: string;
  lag: { records: number; seconds: number };
  error: string | null;
  parked_events: number;
  parked: ParkedEvent[];
  gaps: { after: string; through: string }[];
}

// Types that are internal to the console.

type Child = Node | string | number | false | null | undefined | Child[];
/** A semantic colour. Each value is also a CSS class in base.css. */
type Tone = "neutral" | "warning" | "info" | "active" | "success" | "error";

/** The argument of a page's `show` function. The page draws into `root` until `signal` aborts. */
interface PageContext {
  root: HTMLElement;
  signal: AbortSignal;
  /** The route's ID segment, or "" if it has none. */
  id: string;
  query: URLSearchParams;
  /** Replaces the page with an error. */
  fail(error: unknown): void;
}

/** The lifetime and the fatal error handler of a poller or a subscription. */
type TaskScope = Pick<PageContext, "signal" | "fail">;
