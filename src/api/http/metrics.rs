//! `/metrics`: the results of `stats.get` and `sink.list`, in the OpenMetrics text format.
//!
//! No label identifies a store or a caller, so the number of series does not grow with the chain.

use std::fmt::{self, Display};

use hyper::StatusCode;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};
use strum::VariantArray;

use super::{
    problem,
    request::RequestHead,
    response::{HttpResponse, build_full_body, build_private_response},
    rest::execute_internal_read,
    state::HttpState,
};
use crate::{
    domain::{CommandError, alert::AlertKind},
    outbox::sinks::{SinkList, SinkStatus},
    protocol::stats::{CartStats, Distribution, LookupStats, Stats},
};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Returns the metrics, if the caller in `head` may send both `stats.get` and `sink.list`.
pub async fn serve_metrics(state: &HttpState, head: &RequestHead) -> HttpResponse {
    let snapshot = match read_snapshot(state, head).await {
        Ok(snapshot) => snapshot,
        Err(error) => return problem::build_error_response(&error),
    };
    let mut registry = Registry::with_prefix("docket");
    registry.register_collector(Box::new(snapshot));
    let mut output = String::new();
    text::encode(&mut output, &registry).expect("writing to a String cannot fail");
    build_private_response(StatusCode::OK, MEDIA_TYPE, build_full_body(output))
}

async fn read_snapshot(
    state: &HttpState,
    head: &RequestHead,
) -> Result<MetricsSnapshot, CommandError> {
    let stats_response = execute_internal_read(state, head, "stats.get", r#"{"limit": 0}"#).await?;
    let stats = stats_response.downcast().expect("stats.get returns Stats");
    let sinks_response = execute_internal_read(state, head, "sink.list", "{}").await?;
    let SinkList { sinks } = *sinks_response.downcast().expect("sink.list returns SinkList");
    Ok(MetricsSnapshot { stats, sinks })
}

/// The values of one scrape.
#[derive(Debug)]
struct MetricsSnapshot {
    stats: Box<Stats>,
    sinks: Vec<SinkStatus>,
}

impl Collector for MetricsSnapshot {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut writer = MetricWriter(encoder);
        write_order_metrics(&mut writer, &self.stats)?;
        write_engine_metrics(&mut writer, &self.stats)?;
        write_sink_metrics(&mut writer, &self.sinks)?;
        write_alert_metrics(&mut writer, &self.stats)?;
        write_cart_metrics(&mut writer, &self.stats.carts)?;
        write_cache_metrics(&mut writer, &self.stats)
    }
}

fn write_order_metrics(writer: &mut MetricWriter<'_>, stats: &Stats) -> fmt::Result {
    writer.write_family(
        "orders",
        "Orders currently in each non-final status",
        "status",
        stats.chain.open.iter().map(|(status, count)| (status, Gauge(*count as f64))),
    )?;
    writer.write_family(
        "order_steps",
        "Orders that reached each step or final status",
        "step",
        stats.totals.clone().into_iter().map(|(step, count)| (step, Counter(count))),
    )?;
    writer.write_family(
        "order_dwell_seconds",
        "Time that orders spent in each status",
        "status",
        &stats.dwell_seconds,
    )
}

fn write_engine_metrics(writer: &mut MetricWriter<'_>, stats: &Stats) -> fmt::Result {
    writer.write_family(
        "command_seconds",
        "Time from receiving a command to its durable response",
        "kind",
        &stats.command_seconds,
    )?;
    writer.write_family(
        "refusals",
        "Commands that failed, by error code",
        "code",
        stats.refusals.clone().into_iter().map(|(code, count)| (code, Counter(count))),
    )?;
    writer.write_metric(
        "sync_seconds",
        "Time to write and sync a batch of the log",
        &stats.sync_seconds,
    )?;
    writer.write_metric(
        "records_since_checkpoint",
        "Records that a restart would replay",
        Gauge(stats.records_since_checkpoint as f64),
    )?;
    writer.write_metric(
        "start_time_seconds",
        "Start time of the server, in seconds since the Unix epoch",
        Gauge(stats.started_at.0 as f64 / 1e3),
    )
}

fn write_sink_metrics(writer: &mut MetricWriter<'_>, sinks: &[SinkStatus]) -> fmt::Result {
    writer.write_family(
        "sink_lag_seconds",
        "Age of the oldest record that a sink has not delivered",
        "sink",
        sinks.iter().map(|sink| (&sink.name, Gauge(sink.lag.seconds))),
    )?;
    writer.write_family(
        "sink_lag_records",
        "Records that a sink has not delivered",
        "sink",
        sinks.iter().map(|sink| (&sink.name, Gauge(sink.lag.records as f64))),
    )?;
    writer.write_family(
        "sink_parked_events",
        "Dead-lettered events, and the events queued behind them",
        "sink",
        sinks.iter().map(|sink| (&sink.name, Gauge(sink.parked_events as f64))),
    )
}

fn write_alert_metrics(writer: &mut MetricWriter<'_>, stats: &Stats) -> fmt::Result {
    let count_alerts = |kind| Gauge(stats.alerts.get(kind).map_or(0.0, |count| *count as f64));
    writer.write_family(
        "alerts",
        "Active alerts",
        "kind",
        AlertKind::VARIANTS.iter().map(|kind| (kind, count_alerts(kind))),
    )?;
    writer.write_metric("stores", "Configured stores", Gauge(stats.store_count as f64))?;
    writer.write_metric(
        "breakers_open",
        "Stores whose circuit breaker is open",
        count_alerts(&AlertKind::BreakerOpen),
    )?;
    writer.write_metric(
        "breaker_trips",
        "Times that a circuit breaker opened",
        Counter(stats.breaker_trips),
    )
}

fn write_cart_metrics(writer: &mut MetricWriter<'_>, carts: &CartStats) -> fmt::Result {
    writer.write_metric("carts", "Carts in the archive", Gauge(carts.stored as f64))?;
    let totals = &carts.totals;
    for (name, help, count) in [
        ("carts_created", "Carts that received a first line", totals.created),
        ("carts_expired", "Guest carts that expired", totals.expired),
        ("cart_merges", "Merges that moved lines", totals.merged),
        ("checkouts", "Checkouts that placed orders", totals.checked_out),
        (
            "checkouts_sold_out",
            "Checkouts that failed because an item was out of stock or suspended",
            totals.sold_out_at_checkout,
        ),
    ] {
        writer.write_metric(name, help, Counter(count))?;
    }
    writer.write_metric("cart_lines", "Lines per checkout", &carts.lines_at_checkout)
}

fn write_cache_metrics(writer: &mut MetricWriter<'_>, stats: &Stats) -> fmt::Result {
    let count_by_location = |lookups: &LookupStats| {
        [
            ("memory", Counter(lookups.memory)),
            ("archive", Counter(lookups.archive)),
            ("nowhere", Counter(lookups.nowhere)),
        ]
    };
    writer.write_family(
        "order_lookups",
        "Order lookups, by where the order was found",
        "found",
        count_by_location(&stats.order_lookups),
    )?;
    writer.write_family(
        "cart_lookups",
        "Cart lookups, by where the cart was found",
        "found",
        count_by_location(&stats.cart_lookups),
    )?;
    let order_count = stats.order_lookups.in_memory;
    writer.write_metric("orders_in_memory", "Orders in memory", Gauge(order_count as f64))?;
    let cart_count = stats.cart_lookups.in_memory;
    writer.write_metric("carts_in_memory", "Carts in memory", Gauge(cart_count as f64))
}

struct MetricWriter<'a>(DescriptorEncoder<'a>);

impl MetricWriter<'_> {
    /// Writes the metric `name`, which has no labels.
    fn write_metric<V: MetricValue>(&mut self, name: &str, help: &str, value: V) -> fmt::Result {
        value.encode(self.0.encode_descriptor(name, help, None, V::TYPE)?)
    }

    /// Writes the metric `name`. Each item of `series` is a value of `label_name`, and its sample.
    fn write_family<V: MetricValue>(
        &mut self,
        name: &str,
        help: &str,
        label_name: &str,
        series: impl IntoIterator<Item = (impl Display, V)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, V::TYPE)?;
        for (label_value, value) in series {
            value.encode(family.encode_family(&[(label_name, label_value.to_string())])?)?;
        }
        Ok(())
    }
}

trait MetricValue {
    const TYPE: MetricType;
    fn encode(self, encoder: MetricEncoder) -> fmt::Result;
}

struct Gauge(f64);
struct Counter(u64);

impl MetricValue for Gauge {
    const TYPE: MetricType = MetricType::Gauge;

    fn encode(self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_gauge(&self.0)
    }
}

impl MetricValue for Counter {
    const TYPE: MetricType = MetricType::Counter;

    fn encode(self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_counter::<NoLabelSet, _, f64>(&self.0, None)
    }
}

impl MetricValue for &Distribution {
    const TYPE: MetricType = MetricType::Histogram;

    fn encode(self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_histogram::<NoLabelSet>(self.sum, self.count, &self.buckets, None)
    }
}
