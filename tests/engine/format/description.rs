//! Traces the stored types, and compares them with the pinned description of the current version.

use std::{collections::BTreeSet, fs};

use docket::{
    domain::{
        MenuId, Role, StoreId,
        alert::AlertKind,
        cart::{AdjustmentKind, CartId, CartList},
        order::{
            Cause, DiscountSource, Fulfillment, OrderEvent, Outcome, RefundStatus, Reporter,
            Status, ledger::Totals,
        },
        store::{StoreEvent, SuspensionTarget},
        tax::{Rounding, TaxScope},
    },
    storage::{
        AlertsState, CartReceipt, CartState, MenuState, OrderState, Record, RecordPayload,
        SinkAction, StoreKeyEntry, StoreReceipt, StoreState, TokensState,
        archive::ArchiveMetadata,
        codec,
        codec::{RECORD_VERSION, SNAPSHOT_VERSION},
    },
};
use docket_wal::Lsn;
use foldhash::HashMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_reflection::{ContainerFormat, Registry, Samples, Tracer, TracerConfig};

use super::{FixtureParts, get_fixture_directory, is_updating, open_fixture};
use crate::harness::*;

/// Valid text for each stored type that parses its text.
const TEXT_SAMPLES: [TextSample; 4] = [
    TextSample { type_name: "CartId", text: "user:1" },
    TextSample { type_name: "Currency", text: "USD" },
    TextSample { type_name: "TimeOfDay", text: "04:00" },
    TextSample { type_name: "Zone", text: "UTC" },
];

struct TextSample {
    type_name: &'static str,
    text: &'static str,
}

impl Serialize for TextSample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(self.type_name, self.text)
    }
}

/// Each field is one kind of row in the archive.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only its layout is traced")]
struct Snapshots {
    checkpoint: ArchiveMetadata,
    menu: (MenuId, MenuState),
    store: StoreState,
    tokens: TokensState,
    alerts: AlertsState,
    feeds: HashMap<StoreId, Lsn>,
    order: OrderState,
    cart: (CartId, CartState),
    keys: Vec<StoreKeyEntry>,
    totals: Totals,
}

/// Returns the layout of each type. A trace visits only one variant of a nested enum, so each enum
/// has to be listed before the types that contain it; the error names any that is missing.
macro_rules! trace_types {
    ($($type:ty),* $(,)?) => {{
        // These defaults make a valid date and a valid UUID.
        let config = TracerConfig::default().default_i8_value(1).default_borrowed_bytes_value(&[0; 16]);
        let mut tracer = Tracer::new(config);
        let mut samples = Samples::new();
        for sample in &TEXT_SAMPLES {
            tracer.trace_value(&mut samples, sample).unwrap();
        }
        $(tracer.trace_type::<$type>(&samples).expect(stringify!($type));)*
        tracer.registry().unwrap()
    }};
}

/// Traces the enums that records and snapshots both contain, and then each `$type`.
macro_rules! trace_with_shared_enums {
    ($($type:ty),* $(,)?) => {
        trace_types!(
            Role, Status, Cause, Outcome, Fulfillment, Reporter, DiscountSource, Rounding, TaxScope,
            AlertKind, CartList, AdjustmentKind, SuspensionTarget, CartReceipt, SinkAction,
            StoreEvent, $($type),*
        )
    };
}

fn trace_record_types() -> Registry {
    trace_with_shared_enums!(OrderEvent, RecordPayload, Record)
}

fn trace_snapshot_types() -> Registry {
    trace_with_shared_enums!(RefundStatus, StoreReceipt, Snapshots)
}

/// Compares `registry` with the file `name` in the fixture of `version`, which has a line for each type.
fn assert_pinned(registry: &Registry, version: u8, name: &str) {
    let format_line = |(type_name, layout): (_, _)| format!("{type_name} {}\n", json!(layout));
    let description = String::from_iter(registry.iter().map(format_line));
    let path = get_fixture_directory(version).join(name);
    if is_updating(version) {
        fs::write(&path, &description).unwrap();
    }
    let pinned = fs::read_to_string(&path).unwrap_or_default();
    let pinned_lines = BTreeSet::from_iter(pinned.lines());
    let lines = BTreeSet::from_iter(description.lines());
    let differences = Vec::from_iter(lines.symmetric_difference(&pinned_lines));
    assert!(
        differences.is_empty(),
        "the stored types differ from {}. docs/internals/format.md says what to do.\n{differences:#?}",
        path.display()
    );
}

#[test]
fn record_types_match_their_pinned_description() {
    assert_pinned(&trace_record_types(), RECORD_VERSION, "record-types.txt");
}

#[test]
fn snapshot_types_match_their_pinned_description() {
    assert_pinned(&trace_snapshot_types(), SNAPSHOT_VERSION, "snapshot-types.txt");
}

#[test]
fn hashed_enum_codes_equal_stored_codes() {
    fn list_variants<T: for<'de> Deserialize<'de>>() -> Vec<T> {
        Tracer::new(TracerConfig::default()).trace_simple_type().unwrap().1
    }
    // A snapshot is its version byte, then the value.
    for status in list_variants::<Status>() {
        assert_eq!(codec::encode_snapshot(&status)[1..], [status as u8]);
    }
    for role in list_variants::<Role>() {
        assert_eq!(codec::encode_snapshot(&role)[1..], [role as u8]);
    }
}

/// Asserts that `records` contain every variant of the payload and event enums.
pub fn assert_every_variant(records: &[Record]) {
    let mut tracer = Tracer::new(TracerConfig::default());
    tracer.trace_value(&mut Samples::new(), records).unwrap();
    let used_types = tracer.registry_unchecked();
    let all_types = trace_record_types();
    for enum_name in ["RecordPayload", "OrderEvent", "Outcome", "StoreEvent"] {
        let list_variants = |registry: &Registry| {
            let ContainerFormat::Enum(variants) = &registry[enum_name] else {
                panic!("{enum_name} is not an enum")
            };
            BTreeSet::from_iter(variants.values().map(|variant| variant.name.clone()))
        };
        let missing = &list_variants(&all_types) - &list_variants(&used_types);
        assert!(missing.is_empty(), "no record has these variants of {enum_name}: {missing:?}");
    }
}

#[test]
fn current_fixture_contains_every_record_variant() {
    assert_every_variant(
        &open_fixture(&get_fixture_directory(RECORD_VERSION), FixtureParts::Log).read_log_records(),
    );
}
